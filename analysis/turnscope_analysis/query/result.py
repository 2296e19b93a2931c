"""The rows that a statement gave."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from duckdb import DuckDBPyConnection

Cells = tuple[Any, ...]

_BATCH_ROWS = 2048


@dataclass(frozen=True)
class Result:
    columns: list[str]
    types: list[str]  # as DuckDB names them
    rows: list[Cells]
    is_truncated: bool = False


def heading(executed: DuckDBPyConnection) -> tuple[list[str], list[str]]:
    """Return the names and the types of the columns."""
    described = executed.description or []
    return [column[0] for column in described], [str(column[1]) for column in described]


def stream(executed: DuckDBPyConnection) -> Iterator[Cells]:
    while batch := executed.fetchmany(_BATCH_ROWS):
        yield from batch
