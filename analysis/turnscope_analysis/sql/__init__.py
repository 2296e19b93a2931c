"""The one runner for every SQL file: loading, order, parameters, quoting and rows as dicts.

A file has two kinds of placeholder. `$name` is a value, which DuckDB binds. `{name}` is a fragment
of SQL that the code wrote, and never holds a user's text. A fragment that is a function takes the
text after a colon: `{name: argument}`. So the keys of a struct literal must be quoted.

`Runner` runs files once. `batches.BatchRunner` runs the same files on batch after batch.
"""

from turnscope_analysis.sql.folder import SqlFolder
from turnscope_analysis.sql.query import Fragments, Parameters, Query, Row, rows
from turnscope_analysis.sql.quoting import identifier, literal
from turnscope_analysis.sql.runner import Runner

__all__ = [
    "Fragments",
    "Parameters",
    "Query",
    "Row",
    "Runner",
    "SqlFolder",
    "identifier",
    "literal",
    "rows",
]
