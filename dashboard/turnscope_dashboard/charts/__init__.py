"""Altair charts. Each takes the rows of a query, and computes nothing from them."""
