"""Reads the SQL models and fetches their rows."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

Row = dict[str, Any]
Parameters = Sequence[object] | Mapping[str, object] | None


@cache
def model(name: str) -> str:
    return (Path(__file__).parent / "models" / f"{name}.sql").read_text("utf-8")


def rows(con: DuckDBPyConnection, sql: str, parameters: Parameters = None) -> list[Row]:
    result = con.execute(sql, parameters)
    names = [column[0] for column in result.description]
    return [dict(zip(names, values, strict=True)) for values in result.fetchall()]
