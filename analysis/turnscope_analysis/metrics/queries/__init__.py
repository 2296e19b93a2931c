"""Applies a filter to the SQL files of this folder, and runs them."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import duckdb

from turnscope_analysis.metrics.filters import Filter
from turnscope_analysis.sql import Query, Row, SqlFolder, rows
from turnscope_analysis.store import Snapshot

# The queries of each page of aggregates, so that a benchmark can time just those.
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
# Files share the columns `{turn_measures}`, so that a page and a report cannot disagree.
SHARED_FRAGMENTS = {"turn_measures": SqlFolder(_FOLDER.parent).text("turn_measures").strip()}
_QUERIES = SqlFolder(_FOLDER, SHARED_FRAGMENTS)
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


def metric_query(name: str, chosen: Filter | None = None, **values: object) -> Query:
    """The query in `name`.sql. There, `picked_<table>` is what `chosen` lets through, and
    `{is_picked}` is true for those rows of `turns`.
    """
    chosen = chosen or Filter()
    if name == "looping_now":  # a loop that began before the range still burns money now
        chosen = replace(chosen, since=None, until=None)
    text = _QUERIES.text(name, {"is_picked": chosen.condition()})
    body = re.sub(r"\A(--.*\n)+", "", text)
    comment = text.removesuffix(body)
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
    return Query.bind(comment + body, _DEFAULTS | chosen.parameters() | values)


def run_queries(snapshot: Snapshot, queries: Sequence[Query]) -> list[list[Row]]:
    """Run queries side by side: DuckDB plans each on one core, which is a third of its time."""

    def answer(cursor: duckdb.DuckDBPyConnection, query: Query) -> list[Row]:
        with cursor:
            return rows(cursor, query.sql, query.parameters)

    with snapshot.blaming_files():
        cursors = [snapshot.prepare(query.sql).cursor() for query in queries]
        with ThreadPoolExecutor() as pool:
            return list(pool.map(answer, cursors, queries))
