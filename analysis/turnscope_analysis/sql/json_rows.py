"""Hands rows from Python to DuckDB as one JSON value, which needs neither Arrow nor pandas."""

from collections.abc import Mapping, Sequence

import msgspec

from turnscope_analysis.sql.query import Query
from turnscope_analysis.sql.quoting import literal


def json_rows(columns: Mapping[str, str], rows: Sequence[object]) -> Query:
    """A SELECT of `rows`, which are dicts or structs. `columns` has each name's SQL type."""
    shape = literal(msgspec.json.encode([columns]).decode())
    return Query(
        f"select unnest(from_json($rows, {shape}), recursive := true)",
        {"rows": msgspec.json.encode(rows).decode()},
    )
