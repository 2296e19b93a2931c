"""Shows a table on a page, and gives the columns that every list of turns has."""

from collections.abc import Callable, Sequence

from turnscope_analysis.present.tables import Column, Table, number
from turnscope_analysis.present.values import times, when, words
from turnscope_analysis.sql import Row
from turnscope_core.text import dollars, duration
from turnscope_dashboard import address
from turnscope_dashboard.markup import show


def turn_column(title: str = "Turn", link: Callable[[Row], str] | None = None) -> Column:
    def to_turn(row: Row) -> str:
        return address.link("turn", id=row["turn_id"])

    return Column(title, "turn_id", lambda turn_id: str(turn_id[:8]), "id", link or to_turn)


def turn_columns(link: Callable[[Row], str] | None = None) -> list[Column]:
    return [
        turn_column(link=link),
        Column("Started (UTC)", "started_at", lambda at: when(at, seconds=True), "time"),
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
