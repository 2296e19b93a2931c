"""What would make the agents cheaper, though nothing is wrong. Each rule is a model."""

from dataclasses import dataclass

from turnscope_analysis.metrics.workspace import Workspace
from turnscope_analysis.present.values import percent
from turnscope_analysis.present.wording import named
from turnscope_analysis.sql import Row
from turnscope_core.text import counted, dollars
from turnscope_core.vocabulary import FINAL_ANSWER_TOOLS

_FEWEST = 10  # times that a pattern must be seen
_CONTROL_TOOLS = ["transfer_to_agent", "exit_loop", *FINAL_ANSWER_TOOLS]


@dataclass(frozen=True)
class Advice:
    kind: str
    service: str | None
    agent: str | None
    text: str
    cost_usd: float | None  # what the pattern cost in the period


def advise(space: Workspace) -> list[Advice]:
    """Advice on the picked turns, with the most expensive pattern first."""
    rules = {
        "unstopped_loops": _loops,
        "chained_tools": _chain,
        "uncached_history": _cache,
        "failing_tools": _failures,
    }
    found = [
        Advice(kind, row["service"], row["agent"], words(row), row["cost_usd"])
        for kind, words in rules.items()
        for row in space.rows(kind, fewest=_FEWEST, control_tools=_CONTROL_TOOLS)
    ]
    return sorted(found, key=lambda advice: -(advice.cost_usd or 0))


def _loops(row: Row) -> str:
    wasted = f" and wasted {dollars(row['cost_usd'])}" if row["cost_usd"] else ""
    return (
        f"{counted(row['times'], 'looping turn')} ran on unguarded{wasted}. "
        'on_loop="stop" ends such turns; turnscope backtest shows what it would save.'
    )


def _chain(row: Row) -> str:
    cost = f", which cost {dollars(row['cost_usd'])}" if row["cost_usd"] else ""
    return (
        f"{named(row['next_tool'])} ran right after {named(row['tool'])} in {row['times']:,} of "
        f"{row['out_of']:,} cases. One tool that does both would save the pass between them{cost}."
    )


def _cache(row: Row) -> str:
    return (
        f"{percent(row['share'])} of the input to {named(row['model'])} had been sent before in "
        "the same turn, and no cache hit was reported. Turn on context caching."
    )


def _failures(row: Row) -> str:
    return (
        f"{named(row['tool'])} failed in {row['times']:,} of {row['out_of']:,} calls. "
        "Fix it, or have it retry by itself, which takes no pass."
    )
