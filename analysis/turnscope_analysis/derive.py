"""Runs the SQL models, from the spans of whole traces to the stored tables.

No model looks outside a trace, so the same text serves a batch, a day or a Spark partition.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from duckdb import DuckDBPyConnection

from turnscope_analysis import catalog
from turnscope_collector.loops import REPEATS, LoopSettings
from turnscope_collector.prices import PriceBook
from turnscope_collector.settings import Settings
from turnscope_collector.vocabulary import ENDING_TOOLS, FINAL_ANSWER_TOOLS

_MODELS = Path(__file__).parent / "models"
# In the order that they run, each under its file's name. A wide model is a view where it can be,
# since copying its columns costs more than reading the few that each later model needs.
_COUNTING = {
    "calls/own_spans": "view",
    "calls/own_turns": "table",
    "frameworks/call_copies": "view",
    "frameworks/members": "table",
    "frameworks/pieces": "table",
    "frameworks/piece_turns": "table",
    "frameworks/turn_members": "view",
    "frameworks/model_calls": "table",
    "frameworks/call_parts": "table",
    "calls/model_requests": "table",
    "calls/further_requests": "table",
    "calls/pass_order": "table",
    "calls/tool_requests": "table",
    "calls/repeats": "table",
    "calls/loops": "table",
    "calls/pass_results": "table",
    "frameworks/framework_checks": "table",
    "frameworks/framework_turns": "view",
    "calls/turn_heads": "table",
    "tables/derived_tool_calls": "table",
    "tables/derived_branches": "table",
    "tables/unpriced_charges": "view",
    "tables/unpriced_passes": "view",
    "tables/unpriced_checks": "view",
}
_PRICING_CALLS = {
    "costs/derived_charges": "table",
    "costs/call_costs": "table",
    "costs/derived_passes": "table",
    "costs/derived_checks": "table",
}
_COUNTING_TURNS = {"tables/unpriced_turns": "view"}
_PRICING_TURNS = {"costs/derived_turns": "table"}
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
    con.execute(f"create or replace temp view trace_spans as from {spans}")
    with _workspace(con):
        _run(con, _COUNTING)
        _load_rates(con, settings)
        _run(con, _PRICING_CALLS | _COUNTING_TURNS | _PRICING_TURNS)


def reprice(con: DuckDBPyConnection, settings: Settings) -> None:
    """Make the same tables from the relations `stored_<name>`, at today's prices."""
    with _workspace(con):
        for name in catalog.DERIVED_TABLES:
            kept = ", ".join(c.name for c in catalog.table(name).columns if not _is_cost(c.name))
            target = f"view unpriced_{name}" if name in _PRICED_TABLES else f"table derived_{name}"
            con.execute(f"create or replace temp {target} as select {kept} from stored_{name}")
        _load_rates(con, settings)
        _run(con, _PRICING_CALLS | _PRICING_TURNS)


def _is_cost(column: str) -> bool:
    return column.endswith("_usd") or "price" in column


@contextmanager
def _workspace(con: DuckDBPyConnection) -> Iterator[None]:
    con.execute(_text("macros"))
    # The models put the wide side of each join first. The optimizer, which has no statistics for
    # their filters, would often build its hash table from that side.
    con.execute("set disabled_optimizers = 'join_order,build_side_probe_side'")
    try:
        yield
    finally:
        con.execute("reset disabled_optimizers")
        for model, kind in (_COUNTING | _PRICING_CALLS | _COUNTING_TURNS).items():
            if not (name := Path(model).name).startswith("derived_"):
                con.execute(f"drop {kind} if exists temp.{name}")


def _load_rates(con: DuckDBPyConnection, settings: Settings) -> None:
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


def _run(con: DuckDBPyConnection, models: dict[str, str]) -> None:
    for model, kind in models.items():
        con.execute(_statement(model, kind))


@cache
def _statement(model: str, kind: str) -> str:
    name, query = Path(model).name, _text(model)
    if name.startswith("derived_"):
        # The catalog alone decides which columns are stored, and their types.
        columns = catalog.table(name.removeprefix("derived_")).columns
        typed = ", ".join(f'cast("{c.name}" as {c.type}) as "{c.name}"' for c in columns)
        query = f"select {typed} from (\n{query})"
    # A view is bound wherever it is read. Binding it here too would only cost time.
    options = "with (defer_binding) " if kind == "view" else ""
    return f"create or replace temp {kind} {name} {options}as\n{query}"


def _text(model: str) -> str:
    return (_MODELS / f"{model}.sql").read_text("utf-8")
