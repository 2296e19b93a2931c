"""The one span table that every source is turned into."""
