"""An expense agent: parallel and chained calls, pagination, a confirmation and a budget."""
