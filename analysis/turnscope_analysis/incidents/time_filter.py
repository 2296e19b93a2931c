"""Writes the times that a query gives as a literal filter, by which DuckDB skips whole files."""

from datetime import datetime, timedelta
from typing import Literal

from duckdb import DuckDBPyConnection

from turnscope_analysis.catalog import empty_select
from turnscope_analysis.sql import literal

_HOUR = timedelta(hours=1)
# Comparing each row with more ranges than this costs more than reading the days between them.
_MOST_DAY_RANGES = 60


def started_near(con: DuckDBPyConnection, times: str, unit: Literal["day", "hour"] = "day") -> str:
    """True for a `started_at` in any day or hour that holds one of the times, and maybe others."""
    ranges: list[list[datetime]] = []
    query = f"""
        select distinct date_trunc('{unit}', moment) from ({times}) as times(moment) order by all"""
    for (since,) in con.execute(query).fetchall():
        # A turn that began just before the end has passes after it.
        until = since + (24 if unit == "day" else 1) * _HOUR + _HOUR
        if ranges and since <= ranges[-1][1]:
            ranges[-1][1] = until
        else:
            ranges.append([since, until])
    if unit == "day" and len(ranges) > _MOST_DAY_RANGES:
        ranges = [[ranges[0][0], ranges[-1][1]]]
    terms = [f"started_at between {literal(low)} and {literal(high)}" for low, high in ranges]
    return f"({' or '.join(terms) or 'false'})"


def rows_near(con: DuckDBPyConnection, table: str, times: str) -> str:
    """The rows of `table` in the hours that hold the times. With no time, no file is opened."""
    is_near = started_near(con, times, "hour")
    return f"({empty_select(table) if is_near == '(false)' else f'from {table} where {is_near}'})"
