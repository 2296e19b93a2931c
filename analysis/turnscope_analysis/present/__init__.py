"""Formats, tables, documents and wording that the terminal, the page and the report share."""
