"""Shows a table on a page, and gives the columns that every list of turns has."""

from collections.abc import Callable, Sequence

from turnscope_analysis.present.tables import Column, Table, number
from turnscope_analysis.present.values import times, words
from turnscope_analysis.sql import Row
from turnscope_core.text import dollars, duration
from turnscope_dashboard import address, clock
from turnscope_dashboard.markup import show


def turn_column(title: str = "Turn", link: Callable[[Row], str] | None = None) -> Column:
    def to_turn(row: Row) -> str:
        return address.link("turn", id=row["turn_id"])

    return Column(title, "turn_id", lambda turn_id: str(turn_id[:8]), "id", link or to_turn)


def time_column(title: str, field: str, *, seconds: bool = False) -> Column:
    return Column(clock.titled(title), field, lambda at: clock.when(at, seconds), "time")


def turn_columns(link: Callable[[Row], str] | None = None) -> list[Column]:
    return [
        turn_column(link=link),
        time_column("Started", "started_at", seconds=True),
        Column("Service", "service"),
        Column("Agent", "agent"),
        Column("Outcome", "outcome", words, "outcome"),
        number("Passes", "pass_count"),
        number("Input tokens", "input_tokens"),
        number("Growth", "history_growth", times),
        number("Time", "duration_ms", duration),
        number("Cost", "cost_usd", dollars),
    ]


def table(columns: Sequence[Column], rows: Sequence[Row], *, is_tall: bool = False) -> None:
    """Show a table. One that `is_tall` scrolls under its header."""
    show("table", table=Table(columns, rows), is_tall=is_tall)
