"""A research fan-out that answers from two of its three sources."""
