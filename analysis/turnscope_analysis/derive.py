"""Runs the SQL models, from the spans of whole traces to the stored tables.

No model looks outside a trace, so the same text serves a batch, a day or a Spark partition.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation, Statement

from turnscope_analysis import catalog
from turnscope_core.loops import REPEATS, LoopSettings
from turnscope_core.prices import PriceBook
from turnscope_core.settings import Settings
from turnscope_core.vocabulary import ENDING_TOOLS, FINAL_ANSWER_TOOLS

Tables = dict[str, pa.Table]

_MODELS = Path(__file__).parent / "models"


class _Model(NamedTuple):
    path: str
    # A wide model is a view where it can be, since copying its columns costs more than reading the
    # few that each later model needs. A stored table goes straight to Arrow.
    kind: Literal["table", "view", "stored"] = "table"
    # It has no rows unless one of these has. Planning a model costs as much as 10,000 spans do.
    needs: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.path.partition("/")[2]

    @property
    def stored_name(self) -> str:
        return self.name.removeprefix("derived_")


# In the order that they run, each under its file's name.
_COUNTING = (
    _Model("calls/own_spans", needs=("trace_spans where dialect = 'turnscope'",)),
    _Model("calls/own_turns", needs=("own_spans",)),
    _Model("frameworks/marked_spans"),
    _Model("frameworks/twice_traced"),
    _Model("frameworks/call_copies", needs=("twice_traced",)),
    _Model("frameworks/members"),
    _Model("frameworks/pieces", needs=("members",)),
    _Model("frameworks/piece_turns", needs=("pieces",)),
    _Model("frameworks/turn_members", "view"),
    _Model("frameworks/nested_calls", needs=("pieces",)),
    _Model("frameworks/hidden_calls", needs=("own_spans",)),
    _Model("frameworks/merged_calls", needs=("nested_calls",)),
    _Model("frameworks/call_parts", needs=("merged_calls",)),
    _Model("calls/model_requests"),
    _Model("calls/further_requests", needs=("own_spans", "call_parts")),
    _Model("calls/pass_order"),
    _Model("calls/tool_requests"),
    _Model("calls/repeats", needs=("tool_requests where is_visible",)),
    _Model("calls/loops", needs=("repeats where is_evidence",)),
    _Model("calls/pass_results"),
    _Model("frameworks/framework_checks", needs=("members where role = 'check'",)),
    _Model("frameworks/framework_turns", needs=("piece_turns where not is_own",)),
    _Model("calls/turn_heads"),
    _Model("tables/derived_tool_calls", "stored"),
    _Model("tables/derived_branches", "stored", ("own_spans where role = 'branch'",)),
    _Model("tables/unpriced_charges", "view"),
    _Model("tables/unpriced_passes", "view"),
    _Model("tables/unpriced_checks", needs=("own_spans where role = 'check'", "framework_checks")),
    _Model("tables/unpriced_turns", "view"),
)
_PRICING = (
    _Model("costs/rates"),
    _Model("costs/derived_charges", "stored"),
    _Model("costs/call_costs"),
    _Model("costs/derived_passes", "stored"),
    _Model("costs/derived_checks", "stored", ("unpriced_checks",)),
    _Model("costs/derived_turns", "stored"),
)
_KEYED = ("trace_id", "span_id", "parent_span_id", "started_at", "duration_ms")
_PRICED_TABLES = ("charges", "passes", "checks", "turns")
# The other passes cost more time than they save. Those that order joins do harm: the models put the
# wide side of each first, and with no statistics they would often build the hash table from it.
_OPTIMIZERS = [
    "column_lifetime",
    "cte_inlining",
    "empty_result_pullup",
    "expression_rewriter",
    "filter_pushdown",
    "statistics_propagation",
    "unused_columns",
]


class Models:
    """Takes over a connection, and keeps in it what one batch can hand to the next."""

    def __init__(self, con: DuckDBPyConnection) -> None:
        self._con = con
        self._statements: dict[_Model, Statement] = {}
        self._queries: dict[_Model, DuckDBPyRelation] = {}
        self._kept: set[_Model] = set()  # the views, and the models that last had no rows
        self._filled: set[_Model] = set()
        self._stored: Tables = {}
        con.execute(_text("macros"))
        known = con.execute("select name from duckdb_optimizers()").fetchall()
        unwanted = ",".join(name for (name,) in known if name not in _OPTIMIZERS)
        con.execute(f"set disabled_optimizers = '{unwanted}'")

    def derive(self, spans: pa.Table, settings: Settings) -> Tables:
        """Each derived table, from spans without duplicates."""
        self._set(
            loop_repeats=REPEATS,
            polling_tools=list(settings.section("loops", LoopSettings).polling_tools),
            final_answer_tools=sorted(FINAL_ANSWER_TOOLS),
            ending_tools=sorted(ENDING_TOOLS),
        )
        try:
            self._con.register("trace_spans", self._with_keys(spans))
            self._run(_COUNTING)
            return self._price(settings)
        finally:
            self._con.unregister("trace_spans")
            self._release()

    def reprice(self, stored: Tables, settings: Settings) -> Tables:
        """The same tables, at today's prices."""
        with self._con.cursor() as con:  # with a temporary schema of its own
            models = Models(con)
            for name in _PRICED_TABLES:
                kept = [c.name for c in catalog.table(name).columns if not _is_cost(c.name)]
                con.register(f"stored_{name}", stored[name].select(kept))
                con.execute(
                    f"create temp view unpriced_{name} as select *, "
                    f"hash(text_key(trace_id), text_key(turn_id)) as turn from stored_{name}"
                )
            return stored | models._price(settings)

    def _with_keys(self, spans: pa.Table) -> pa.Table:
        self._con.register("given_spans", spans.select(_KEYED))
        try:
            keys = self._con.sql(_text("calls/span_keys")).to_arrow_table()
        finally:
            self._con.unregister("given_spans")
        return pa.table([*spans.columns, *keys.columns], spans.column_names + keys.column_names)

    def _price(self, settings: Settings) -> Tables:
        prices = PriceBook(settings)
        used = self._con.execute(
            "select distinct provider, model, cast(started_at as date) "
            "from unpriced_charges where model is not null"
        ).fetchall()
        rates = [
            {"provider": provider, "model": model, "day": day} | b._asdict() | b.rate._asdict()
            for provider, model, day in used
            for b in prices.bands(provider, model, day)
        ]
        self._set(price_table=prices.name, rates=json.dumps(rates, default=str))
        self._run(_PRICING)
        return {name: rows.drop_columns("turn") for name, rows in self._stored.items()}

    def _set(self, **variables: object) -> None:
        for name, value in variables.items():
            self._con.execute(f"set variable {name} = ?", [value])

    def _run(self, models: Iterable[_Model]) -> None:
        for model in models:
            if model not in self._kept or (model.kind != "view" and self._may_have_rows(model)):
                self._kept.discard(model)
                (self._filled if self._build(model) else self._kept).add(model)

    def _may_have_rows(self, model: _Model) -> bool:
        empty = {each.name for each in self._kept if each.kind != "view"}
        return not model.needs or any(
            self._con.execute(f"select 1 from {rows} limit 1").fetchall()
            for rows in model.needs
            if rows.split()[0] not in empty
        )

    def _build(self, model: _Model) -> int:
        """Returns how many rows it holds."""
        if model.kind == "stored":
            if model not in self._queries:
                self._queries[model] = self._con.sql(_statement(model))
            rows = self._stored[model.stored_name] = self._queries[model].to_arrow_table()
            self._con.register(model.name, rows)
            return len(rows)
        if model not in self._statements:
            [self._statements[model]] = self._con.extract_statements(_statement(model))
        counts = self._con.execute(self._statements[model]).fetchall()
        return counts[0][0] if counts else 0

    def _release(self) -> None:
        while self._filled:
            model = self._filled.pop()
            if model.kind == "stored":
                self._con.unregister(model.name)
                del self._stored[model.stored_name]
            else:
                self._con.execute(f"drop table {model.name}")


def _is_cost(column: str) -> bool:
    return column.endswith("_usd") or "price" in column


def _statement(model: _Model) -> str:
    query = _text(model.path)
    if model.kind == "stored":
        # The catalog alone decides which columns are stored, and their types.
        columns = catalog.table(model.stored_name).columns
        typed = ", ".join(f'cast("{c.name}" as {c.type}) as "{c.name}"' for c in columns)
        return f"select turn, {typed} from (\n{query})"
    # A view is bound wherever it is read. Binding it here too would only cost time.
    options = "with (defer_binding) " if model.kind == "view" else ""
    return f"create or replace temp {model.kind} {model.name} {options}as\n{query}"


def _text(path: str) -> str:
    return (_MODELS / f"{path}.sql").read_text("utf-8")
