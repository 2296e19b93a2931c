"""`turnscope backtest`: a budget tried on history."""

from dataclasses import asdict, replace
from typing import Any

import click

from turnscope.options import reading_store_options
from turnscope.selection import (
    chosen_zone,
    filter_options,
    period_option,
    require_spans,
    timezone_option,
)
from turnscope.views.backtest import backtest_document
from turnscope.views.documents import document_options, write_document
from turnscope_agent.guards.budget import Budget
from turnscope_analysis.backtest import backtest, suggest_pass_budgets
from turnscope_analysis.metrics import Filter
from turnscope_analysis.metrics.grouping import filter_values, scope_words
from turnscope_analysis.periods import parse_period
from turnscope_analysis.pipeline import open_snapshot
from turnscope_core.errors import TurnscopeError
from turnscope_core.settings import Settings

_WHOLE, _POSITIVE = click.IntRange(1), click.FloatRange(0, min_open=True)


@click.command("backtest")
@click.option("--max-passes", type=_WHOLE, metavar="N", help="Passes in one turn.")
@click.option(
    "--max-calls-per-tool",
    multiple=True,
    metavar="[TOOL=]N",
    help="For every tool, or for one. Repeat it for more.",
)
@click.option("--max-tokens", type=_WHOLE, metavar="N", help="Input and output tokens in one turn.")
@click.option("--max-cost-usd", type=_POSITIVE, metavar="DOLLARS", help="The cost of one turn.")
@click.option("--max-seconds", type=_POSITIVE, metavar="SECONDS", help="The time of one turn.")
@click.option(
    "--on-loop",
    type=click.Choice(["observe", "nudge", "stop"]),
    help="Default: stop when no limit is given, else observe.",
)
@period_option(None)
@timezone_option
@filter_options()
@document_options
@reading_store_options
def command(
    max_calls_per_tool: tuple[str, ...],
    on_loop: str | None,
    when: str | None,
    timezone: str | None,
    chosen: Filter,
    format_: str | None,
    output: str | None,
    store: str,
    settings: Settings,
    **limits: Any,
) -> None:
    """Try a Budget or a loop policy on stored turns, and suggest a pass budget for each agent.

    \b
        turnscope backtest --max-passes 8 --on-loop stop --period 30d
    """
    budget = Budget(max_calls_per_tool=_per_tool(max_calls_per_tool), **limits)
    on_loop = on_loop or ("stop" if budget == Budget() else "observe")
    zone = chosen_zone(timezone, settings)
    scope = scope_words(chosen)
    if period := parse_period(when, zone) if when is not None else None:
        chosen = replace(chosen, since=period.since, until=period.until)
        scope = ", ".join(filter(None, [f"{period.label} ({zone})", scope]))
    with open_snapshot(store, settings) as snapshot:
        require_spans(snapshot)
        trial = backtest(snapshot, chosen, budget, on_loop)
        suggestions = suggest_pass_budgets(snapshot, chosen)
    if not trial.turns:
        raise TurnscopeError(
            f"There are no turns to try it on{scope and f' for {scope}'}. See what the store holds "
            "with `turnscope sql --cookbook daily_cost`."
        )
    policy = {name: value for name, value in asdict(budget).items() if value is not None}
    policy["on_loop"] = on_loop
    words = ", ".join(f"{name}={value}" for name, value in policy.items())
    document = backtest_document(f"Backtest of {words}{scope and f': {scope}'}", trial, suggestions)
    values = {
        "period": period and period.values(),
        "filter": filter_values(chosen),
        "policy": policy,
        "summary": trial.summary,
        **asdict(trial),
        "suggestions": suggestions,
    }
    write_document(document, values, format_, output)


def _per_tool(given: tuple[str, ...]) -> dict[str, int] | int | None:
    limits = {}
    for text in given:
        tool, _, count = text.rpartition("=")
        if not (count.isdecimal() and len(count) < 19 and int(count)):
            raise click.UsageError(f"--max-calls-per-tool takes 5 or search=5, not {text!r}.")
        limits[tool or "*"] = int(count)
    return limits["*"] if list(limits) == ["*"] else limits or None
