"""Runs users' own SQL on a snapshot. Import the module that you need: `sql` must start fast."""
