"""Gets spans into a store: the connector, the receiver and the file readers."""
