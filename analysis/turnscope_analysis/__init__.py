"""Turns stored spans into tables, and tables into incidents and reports."""
