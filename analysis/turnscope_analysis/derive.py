"""Runs the SQL models, from the spans of whole traces to the stored tables.

No model looks outside a trace, so the same text serves a batch, a day or a Spark partition.
"""

import json
from functools import cache
from pathlib import Path

from duckdb import DuckDBPyConnection

from turnscope_analysis import catalog
from turnscope_collector.loops import REPEATS, LoopSettings
from turnscope_collector.prices import PriceBook
from turnscope_collector.settings import Settings
from turnscope_collector.vocabulary import ENDING_TOOLS, FINAL_ANSWER_TOOLS

_MODELS = Path(__file__).parent / "models"
# In the order that they run. Each becomes a temporary table named after its file.
_COUNTING = (
    "calls/own_spans",
    "calls/own_turns",
    "frameworks/nodes",
    "frameworks/lineage",
    "frameworks/members",
    "frameworks/pieces",
    "frameworks/piece_turns",
    "frameworks/turn_members",
    "frameworks/model_calls",
    "frameworks/model_retries",
    "calls/model_requests",
    "calls/tool_requests",
    "calls/repeats",
    "calls/loops",
    "calls/pass_results",
    "frameworks/framework_turns",
    "calls/turn_heads",
    "tables/unpriced_charges",
    "tables/unpriced_passes",
    "tables/unpriced_checks",
    "tables/unpriced_turns",
    "tables/derived_tool_calls",
    "tables/derived_branches",
)
_PRICING = (
    "costs/derived_charges",
    "costs/call_costs",
    "costs/derived_passes",
    "costs/derived_checks",
    "costs/derived_turns",
)
_PRICED_TABLES = ("charges", "passes", "checks", "turns")
_RATES = """[{
    "provider": "varchar", "model": "varchar", "day": "date",
    "starts_at": "timestamp", "ends_at": "timestamp",
    "min_input_tokens": "bigint", "max_input_tokens": "bigint",
    "input": "double", "cached_input": "double", "cache_write": "double", "output": "double",
    "search": "double", "request": "double"
}]"""


def derive(con: DuckDBPyConnection, spans: str, settings: Settings) -> None:
    """From the relation `spans`, without duplicates, make `derived_<name>` for each table."""
    variables = {
        "loop_repeats": REPEATS,
        "polling_tools": list(settings.section("loops", LoopSettings).polling_tools),
        "final_answer_tools": sorted(FINAL_ANSWER_TOOLS),
        "ending_tools": sorted(ENDING_TOOLS),
    }
    for name, value in variables.items():
        con.execute(f"set variable {name} = ?", [value])
    con.execute(_text("macros"))
    con.execute(f"create or replace temp view trace_spans as from {spans}")
    _run(con, _COUNTING)
    _price(con, settings)


def reprice(con: DuckDBPyConnection, settings: Settings) -> None:
    """Make the same tables from the relations `stored_<name>`, at today's prices."""
    con.execute(_text("macros"))
    for name in catalog.DERIVED_TABLES:
        kept = [column.name for column in catalog.table(name).columns if not _is_cost(column.name)]
        target = f"unpriced_{name}" if name in _PRICED_TABLES else f"derived_{name}"
        con.execute(
            f"create or replace temp table {target} as select {', '.join(kept)} from stored_{name}"
        )
    _price(con, settings)


def _is_cost(column: str) -> bool:
    return column.endswith("_usd") or "price" in column


def _price(con: DuckDBPyConnection, settings: Settings) -> None:
    prices = PriceBook(settings)
    used = con.execute(
        "select distinct provider, model, cast(started_at as date) "
        "from unpriced_charges where model is not null"
    ).fetchall()
    rates = [
        {"provider": provider, "model": model, "day": day} | band._asdict() | band.rate._asdict()
        for provider, model, day in used
        for band in prices.bands(provider, model, day)
    ]
    con.execute(
        "create or replace temp table rates as select unnest(from_json(?, ?), recursive := true)",
        [json.dumps(rates, default=str), _RATES],
    )
    con.execute("set variable price_table = ?", [prices.name])
    _run(con, _PRICING)
    working = {Path(model).name for model in (*_COUNTING, *_PRICING)} | {"rates"}
    for name in working - {f"derived_{table}" for table in catalog.DERIVED_TABLES}:
        con.execute(f"drop table if exists temp.{name}")


def _run(con: DuckDBPyConnection, models: tuple[str, ...]) -> None:
    for model in models:
        con.execute(_statement(model))


@cache
def _statement(model: str) -> str:
    name, query = Path(model).name, _text(model)
    if name.startswith("derived_"):
        # The catalog alone decides which columns are stored, and their types.
        columns = catalog.table(name.removeprefix("derived_")).columns
        typed = ", ".join(f'cast("{c.name}" as {c.type}) as "{c.name}"' for c in columns)
        query = f"select {typed} from (\n{query})"
    return f"create or replace temp table {name} as\n{query}"


def _text(model: str) -> str:
    return (_MODELS / f"{model}.sql").read_text("utf-8")
