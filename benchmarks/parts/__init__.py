"""The parts of `make bench`. Each has `run(plan)`, which gives its rows of the table."""
