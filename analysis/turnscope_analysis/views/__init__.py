"""The public tables: the stored ones as they read now, and those that cross traces."""

from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path

from duckdb import DuckDBPyConnection

from turnscope_analysis.catalog import DERIVED_TABLES
from turnscope_analysis.sql import SqlFolder, literal

# How long after its last span an open turn counts as running.
RUNNING_FOR = timedelta(minutes=15)
_QUERIES = SqlFolder(Path(__file__).parent, {"running_for": literal(RUNNING_FOR)})
# Each view, and the stored table that it reads.
VIEWS = {name: name for name in DERIVED_TABLES} | {"session_turns": "turns", "sessions": "turns"}


def create_views(con: DuckDBPyConnection, names: Iterable[str] = VIEWS) -> None:
    """Create the named views on the relations `stored_<name>`."""
    for name in names:
        query = _QUERIES.text(name) if name in _QUERIES else f"from stored_{name}"
        con.execute(f"create or replace view {name} as\n{query}")
