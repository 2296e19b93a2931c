"""Tables whose cells are plain text and whose links are real ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from turnscope_analysis.sql import Row
from turnscope_core.text import dollars, duration
from turnscope_dashboard import address
from turnscope_dashboard.markup import formats, show


@dataclass(frozen=True)
class Column:
    title: str
    field: str
    format: Callable[[Any], str] = formats.name
    style: str = "text"  # text, number, bar (a number drawn to scale), id, time, status or outcome
    link: Callable[[Row], str | None] | None = None
    sort_link: str | None = None


def number(title: str, field: str, format: Callable[[Any], str] = formats.whole) -> Column:
    return Column(title, field, format, "number")


def turn_column(title: str = "Turn", link: Callable[[Row], str] | None = None) -> Column:
    def to_turn(row: Row) -> str:
        return address.link("turn", id=row["turn_id"])

    return Column(title, "turn_id", lambda turn_id: str(turn_id[:8]), "id", link or to_turn)


def turn_columns(link: Callable[[Row], str] | None = None) -> list[Column]:
    return [
        turn_column(link=link),
        Column("Started (UTC)", "started_at", lambda at: formats.when(at, seconds=True), "time"),
        Column("Service", "service"),
        Column("Agent", "agent"),
        Column("Outcome", "outcome", formats.words, "outcome"),
        number("Passes", "pass_count"),
        number("Input tokens", "input_tokens"),
        number("Growth", "history_growth", formats.times),
        number("Time", "duration_ms", duration),
        number("Cost", "cost_usd", dollars),
    ]


def table(columns: Sequence[Column], rows: Sequence[Row], *, is_tall: bool = False) -> None:
    """A table that `is_tall` scrolls under its header."""
    largest = {
        column.field: max((row[column.field] or 0 for row in rows), default=0)
        for column in columns
        if column.style == "bar"
    }
    show("table", columns=columns, rows=rows, largest=largest, is_tall=is_tall)
