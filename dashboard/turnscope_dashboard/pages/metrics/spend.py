"""Where the dollars and the time go."""

import streamlit as st

from turnscope_analysis.present.tables import Column, number
from turnscope_analysis.present.values import length, marked_cost, or_unknown, percent
from turnscope_analysis.sql import Row
from turnscope_core.text import counted, dollars, duration
from turnscope_dashboard import address, markup
from turnscope_dashboard.charts import categories, over_time
from turnscope_dashboard.charts.parts import point
from turnscope_dashboard.markup.tables import table
from turnscope_dashboard.scope import Answers, Scope
from turnscope_dashboard.theme import AMBER, BLUE, GREY, TEAL, VIOLET

# The parts of a whole, by column: what each is called, and its colour.
_TOKEN_TYPES = {
    "uncached_input_cost_usd": ("input", BLUE),
    "cached_input_cost_usd": ("cache reads", TEAL),
    "cache_write_cost_usd": ("cache writes", VIOLET),
    "output_cost_usd": ("output", AMBER),
    "fee_usd": ("fees", GREY),
}
_TIME_PARTS = {
    "model_ms": ("model", BLUE),
    "tool_ms": ("tools", AMBER),
    "callback_ms": ("callbacks", VIOLET),
    "other_ms": ("other", GREY),
}
_MOST_BARS = 12


def cost_stat(totals: Row) -> markup.Stat:
    unpriced, partly = totals["unpriced_passes"], totals["partly_priced_passes"]
    if unpriced:
        remark = f"{counted(unpriced, 'pass has', 'passes have')} no known cost"
    elif unpriced := totals["unpriced_charges"]:
        remark = f"{counted(unpriced, 'request has', 'requests have')} no known cost"
    elif partly:
        remark = f"{counted(partly, 'pass is', 'passes are')} partly priced"
    else:
        remark = f"for {counted(totals['turns'], 'turn')}"
    return "Total cost", marked_cost(totals["cost_usd"], unpriced or partly), remark


def cost(scope: Scope, answers: Answers) -> None:
    totals, breakdown = answers["totals"][0], answers["cost_breakdown"]
    wasted = marked_cost(totals["wasted_cost_usd"], totals["unpriced_runaways"])
    markup.stats(
        cost_stat(totals),
        ("Cost per turn", dollars(totals["cost_per_turn_usd"]), "finished and fully priced"),
        ("Wasted in loops", wasted, "passes that only repeated"),
        ("Input from the cache", percent(totals["cached_share"]), "of input tokens"),
    )
    remark = f"Per {length(scope.step).removeprefix('1 ')}, by the agent that a turn began with."
    markup.heading("Cost over time", remark, scope.sql_link("cost_over_time"))
    rows, releases = answers["cost_over_time"], answers["releases"]
    over_time.stacks(
        scope, "Cost", rows, "cost_usd", "usd", releases, lambda row: or_unknown(row["agent"])
    )
    for area, dimension in zip(st.columns(2, gap="medium"), ("agent", "model"), strict=True):
        with area:
            rows = [row for row in breakdown if row["dimension"] == dimension]
            remark = (
                f"The {_MOST_BARS} most expensive of {len(rows)}." if len(rows) > _MOST_BARS else ""
            )
            markup.heading(
                f"By {dimension} and token type", remark, scope.sql_link("cost_breakdown")
            )
            _parts(rows[:_MOST_BARS], "name", _TOKEN_TYPES, dimension.capitalize(), "Cost", "usd")
    if breakdown:
        markup.heading("By model", "Retries, regenerated drafts and judges are included.")
        models = [row for row in breakdown if row["dimension"] == "model"]
        whole = [row | {"name": "All models"} for row in breakdown if row["dimension"] == "all"]
        table(
            [
                Column("Model", "name"),
                number("Requests", "requests"),
                number("Unpriced", "unpriced_requests"),
                number("Tokens in", "input_tokens"),
                number("Tokens out", "output_tokens"),
                *(
                    number(name.capitalize(), field, dollars)
                    for field, (name, _) in _TOKEN_TYPES.items()
                ),
                number("Cost", "cost_usd", dollars),
            ],
            models + whole,
        )
    if answers["cost_by_label"]:
        markup.heading(
            "By label", "The 10 most expensive values of each key.", scope.sql_link("cost_by_label")
        )
        table(
            [
                Column("Label", "key"),
                Column(
                    "Value",
                    "value",
                    link=lambda row: address.here(label=f"{row['key']}={row['value']}"),
                ),
                number("Turns", "turns"),
                Column("Cost", "cost_usd", dollars, "bar"),
            ],
            answers["cost_by_label"],
        )


def time(scope: Scope, answers: Answers) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        remark = "Each agent's mean pass. An agent tool's time includes its own passes."
        markup.heading("Where the time goes", remark, scope.sql_link("time_split"))
        _parts(answers["time_split"], "agent", _TIME_PARTS, "Agent", "Time", "ms")
    with right:
        markup.heading("Time per turn", "Of finished turns.", scope.sql_link("over_time"))
        fields = {"median": "median_ms", "95th percentile": "p95_ms"}
        over_time.lines(scope, "Time", answers["over_time"], fields, "ms", answers["releases"])
    markup.heading(
        "Model calls", "Client retries count in a call's time.", scope.sql_link("model_latency")
    )
    table(
        [
            Column("Model", "model"),
            number("Passes", "passes"),
            number("Errors", "errors"),
            number("Extra attempts", "retries"),
            number("Median first chunk", "first_chunk_ms", duration),
            number("Median", "median_ms", duration),
            Column("95th percentile", "p95_ms", duration, "bar"),
        ],
        answers["model_latency"],
    )


def _parts(
    rows: list[Row], by: str, parts: dict[str, tuple[str, str]], name: str, title: str, unit: str
) -> None:
    points = [
        point(or_unknown(row[by]), row[field], unit, part)
        for row in rows
        for field, (part, _) in parts.items()
    ]
    categories.rows(points, name, title, unit, dict(parts.values()))
