"""Joins a question's SQL file to a filter, and asks it."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import duckdb

from turnscope_analysis.metrics.filters import Filter
from turnscope_analysis.sql import Row, rows
from turnscope_analysis.store import Snapshot

# What each page of aggregates asks, so that a benchmark can time just that.
PAGES = {
    "incidents": ("incidents", "looping_now", "coverage", "totals", "over_time", "releases"),
    "overview": ("totals", "over_time", "releases", "agents"),
    "passes": ("pass_counts", "by_pass_index", "over_time", "releases"),
    "history": ("turn_growth", "session_growth", "over_time", "releases"),
    "cost": ("totals", "cost_over_time", "cost_breakdown", "cost_by_label", "releases"),
    "time": ("time_split", "model_latency", "over_time", "releases"),
    "outcomes": ("outcomes", "outcomes_over_time", "releases"),
    "tools": ("tools",),
    "guards": ("checks",),
    "branches": ("branches",),
    "turns": ("turn_list",),
}
_FOLDER = Path(__file__).parent
_DEFAULTS = {
    "step": timedelta(hours=1),
    "search": "",
    "outcome": None,
    "only_runaways": False,
    "sort": "started_at",
    "direction": -1,
    "page_size": 50,
    "skip": 0,
}
_PARAMETER = re.compile(r"\$([a-z_]+)")


@dataclass(frozen=True)
class Query:
    sql: str
    parameters: dict[str, object]

    @property
    def text(self) -> str:
        """With the values written in, for a person to read and edit."""
        return _PARAMETER.sub(lambda match: _literal(self.parameters[match[1]]), self.sql)


def question(name: str, chosen: Filter | None = None, **values: object) -> Query:
    """The query in questions/`name`.sql. There, `picked_<table>` is what `chosen` lets through,
    and `{is_picked}` is true for those rows of `turns`.
    """
    chosen = chosen or Filter()
    if name == "looping_now":  # a loop that began before the range still burns money now
        chosen = replace(chosen, since=None, until=None)
    comment, body = _read(name)
    body = body.replace("{is_picked}", chosen.condition())
    tables = dict.fromkeys(re.findall(r"\bpicked_(\w+)", body))
    picks = {table: chosen.picked(table) for table in tables}
    if any("picked_turns" in pick for pick in picks.values()):
        picks = {"turns": chosen.picked("turns")} | picks
    if picks:
        steps = (
            f"picked_{table} as not materialized (\n    {sql}\n)" for table, sql in picks.items()
        )
        rest = f",\n\n{body.removeprefix('with ')}" if body.startswith("with ") else f"\n\n{body}"
        body = "with " + ",\n\n".join(steps) + rest
    known = _DEFAULTS | chosen.parameters() | values
    return Query(comment + body, {name: known[name] for name in _PARAMETER.findall(body)})


def answer_all(snapshot: Snapshot, queries: Sequence[Query]) -> list[list[Row]]:
    """Side by side, because DuckDB plans each on one core, which is a third of its time."""

    def answer(cursor: duckdb.DuckDBPyConnection, query: Query) -> list[Row]:
        with cursor:
            return rows(cursor, query.sql, query.parameters)

    try:
        cursors = [snapshot.prepare(query.sql).cursor() for query in queries]
        with ThreadPoolExecutor() as pool:
            return list(pool.map(answer, cursors, queries))
    except duckdb.Error:
        snapshot.require_unexpired()
        raise


@cache
def read_sql(file: Path) -> str:
    """Files share the columns `{turn_measures}`, so that a page and a report cannot disagree."""
    measures = (_FOLDER / "turn_measures.sql").read_text("utf-8").strip()
    return file.read_text("utf-8").replace("{turn_measures}", measures)


def _read(name: str) -> tuple[str, str]:
    """A question's opening comment and its body."""
    text = read_sql(_FOLDER / "questions" / f"{name}.sql")
    body = re.sub(r"\A(--.*\n)+", "", text)
    return text.removesuffix(body), body


def _literal(value: object) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
    if isinstance(value, datetime):
        return f"timestamp '{value}'"
    if isinstance(value, timedelta):
        return f"interval '{value // timedelta(minutes=1)} minutes'"
    return "null" if value is None else str(value).lower()
