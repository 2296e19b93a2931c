"""`turnscope backtest`: a budget tried on history."""

from dataclasses import asdict, replace
from typing import Any

import click

from turnscope.options import reading_store_options
from turnscope.selection import filter_options, require_spans, timezone_option
from turnscope.views.backtest import backtest_document
from turnscope.views.documents import document_options, write_document
from turnscope_analysis.backtest import backtest, suggest_pass_budgets
from turnscope_analysis.metrics import Filter
from turnscope_analysis.report.grouping import scope_words
from turnscope_analysis.report.periods import FORMS, parse_period, time_zone
from turnscope_analysis.report.settings import ReportSettings
from turnscope_analysis.store import open_snapshot
from turnscope_collector.errors import TurnscopeError
from turnscope_collector.guards.budget import Budget
from turnscope_collector.settings import Settings

_WHOLE, _POSITIVE = click.IntRange(1), click.FloatRange(0, min_open=True)


@click.command("backtest")
@click.option("--max-passes", type=_WHOLE, metavar="N")
@click.option(
    "--max-calls-per-tool",
    multiple=True,
    metavar="[TOOL=]N",
    help="For every tool, or for one. Repeat it for more.",
)
@click.option("--max-tokens", type=_WHOLE, metavar="N", help="Input and output.")
@click.option("--max-cost-usd", type=_POSITIVE, metavar="DOLLARS")
@click.option("--max-seconds", type=_POSITIVE, metavar="SECONDS")
@click.option(
    "--on-loop",
    type=click.Choice(["observe", "nudge", "stop"]),
    help="Default: stop when no limit is given, else observe.",
)
@click.option("--period", "--day", "when", metavar="WHEN", help=f"{FORMS}. Default: all.")
@timezone_option
@filter_options
@click.option("--release", metavar="NAME", help="Only this release.")
@document_options
@reading_store_options
def command(
    max_calls_per_tool: tuple[str, ...],
    on_loop: str | None,
    when: str | None,
    timezone: str | None,
    chosen: Filter,
    release: str | None,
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
    zone = time_zone(timezone or settings.section("report", ReportSettings).timezone)
    chosen = replace(chosen, release=release)
    scope = scope_words(chosen)
    if when:
        period = parse_period(when, zone)
        chosen = replace(chosen, since=period.since, until=period.until)
        scope = ", ".join(filter(None, [f"{period.label} ({zone})", scope]))
    with open_snapshot(store, settings) as snapshot:
        require_spans(snapshot)
        trial = backtest(snapshot, chosen, budget, on_loop)
        suggestions = suggest_pass_budgets(snapshot, chosen)
    if not trial.turn_count:
        raise TurnscopeError(
            f"There are no turns to try it on{scope and f' for {scope}'}. See what the store holds "
            "with `turnscope sql --cookbook daily_cost`."
        )
    policy = {name: value for name, value in asdict(budget).items() if value is not None}
    policy["on_loop"] = on_loop
    words = ", ".join(f"{name}={value}" for name, value in policy.items())
    document = backtest_document(f"Backtest of {words}{scope and f': {scope}'}", trial, suggestions)
    values = {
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
