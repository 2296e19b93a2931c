"""Savings that need no replay, because whole passes would go. Each is found by one SQL model."""

from collections.abc import Iterator

from turnscope_analysis.present.wording import named
from turnscope_analysis.profile.saving import FEWEST, Basis, Saving
from turnscope_analysis.profile.traffic import Traffic
from turnscope_analysis.sql import Row
from turnscope_core.text import counted, dollars
from turnscope_core.vocabulary import ENDING_TOOLS

CONTROL_TOOLS = ["transfer_to_agent", *ENDING_TOOLS]


def pattern_savings(traffic: Traffic) -> Iterator[Saving]:
    picked = traffic.picked
    rules = {"unstopped_loops": _loops, "chained_tools": _chain, "failing_tools": _failures}
    for kind, words in rules.items():
        for row in picked.space.rows(kind, fewest=FEWEST, control_tools=CONTROL_TOOLS):
            basis = Basis.of(picked.months, row["service"])
            title, evidence, remedy, code = words(row)
            yield Saving(
                kind=kind,
                service=row["service"],
                agent=row["agent"],
                title=title,
                evidence=evidence,
                remedy=remedy,
                code=code,
                cost_usd=row["cost_usd"],
                monthly_usd=row["cost_usd"] and row["cost_usd"] * 30 / basis.days,
                basis=basis.words(with_releases=False),
                is_rough=basis.is_thin,
                is_upper_bound=True,  # a guard lets a few repeats through, and one tool says more
                backtest={"on_loop": "stop"} if kind == "unstopped_loops" else {},
            )


def _loops(row: Row) -> tuple[str, str, str, str | None]:
    wasted = f" and wasted {dollars(row['cost_usd'])}" if row["cost_usd"] else ""
    return (
        "Stop loops",
        f"{counted(row['times'], 'looping turn')} ran on unguarded{wasted}.",
        'on_loop="stop" ends such turns.',
        'GuardedConnector(on_loop="stop")',
    )


def _chain(row: Row) -> tuple[str, str, str, str | None]:
    first, second = named(row["tool"]), named(row["next_tool"])
    about = "about " * row["is_sampled"]
    cost = f", which cost {about}{dollars(row['cost_usd'])}" if row["cost_usd"] else ""
    return (
        f"Merge {first} and {second}",
        f"{second} ran right after {first} in {about}{row['times']:,} of {row['out_of']:,} cases.",
        f"One tool that does both would spare the pass between them{cost}.",
        None,
    )


def _failures(row: Row) -> tuple[str, str, str, str | None]:
    return (
        f"Fix {named(row['tool'])}",
        f"{named(row['tool'])} failed in {row['times']:,} of {row['out_of']:,} calls.",
        "Fix it, or have it retry by itself, which takes no pass.",
        None,
    )
