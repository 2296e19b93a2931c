"""A query's rows as dicts."""

from collections.abc import Mapping, Sequence
from typing import Any

from duckdb import DuckDBPyConnection

Row = dict[str, Any]
Parameters = Sequence[object] | Mapping[str, object] | None


def rows(con: DuckDBPyConnection, sql: str, parameters: Parameters = None) -> list[Row]:
    result = con.execute(sql, parameters)
    names = [column[0] for column in result.description]
    return [dict(zip(names, values, strict=True)) for values in result.fetchall()]
