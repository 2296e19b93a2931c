"""A table before it has a format. The terminal, Markdown and HTML each have one renderer for it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from turnscope_analysis.present.values import or_unknown, whole
from turnscope_analysis.sql import Row

# A `bar` is a number that HTML also draws to scale. HTML shows a `status` as a coloured label,
# and an `outcome` is a turn's status, with a second label if the turn was a runaway.
Style = Literal["text", "number", "bar", "id", "time", "status", "outcome", "result"]


@dataclass(frozen=True)
class Column:
    title: str
    field: str
    format: Callable[[Any], str] = or_unknown
    style: Style = "text"
    link: Callable[[Row], str | None] | None = None
    sort_link: str | None = None

    @property
    def is_numeric(self) -> bool:
        return self.style in ("number", "bar")


def number(title: str, field: str, format: Callable[[Any], str] = whole) -> Column:
    return Column(title, field, format, "number")


@dataclass(frozen=True)
class Cell:
    text: str
    style: Style
    link: str | None
    share: float  # of the column's largest value, for a bar
    labels: list[tuple[str, str]]  # the kind and the text of each, in place of `text`
    is_partial: bool  # a cost that leaves out unpriced passes

    @property
    def plain(self) -> str:
        text = ", ".join(text for _, text in self.labels) or self.text
        return text + "+" * self.is_partial


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Row]

    @classmethod
    def of_texts(cls, header: Sequence[str], rows: Sequence[Sequence[str]]) -> Self:
        """Make a table of cells that are already written: a name, and then numbers."""
        columns = [
            Column(title, str(at), str, "number" if at else "text")
            for at, title in enumerate(header)
        ]
        return cls(columns, [{str(at): text for at, text in enumerate(row)} for row in rows])

    @property
    def header(self) -> list[str]:
        return [column.title for column in self.columns]

    def cells(self) -> Iterator[list[Cell]]:
        largest = {
            column.field: max((row[column.field] or 0 for row in self.rows), default=0)
            for column in self.columns
            if column.style == "bar"
        }
        for row in self.rows:
            yield [_cell(column, row, largest.get(column.field)) for column in self.columns]

    def texts(self) -> list[list[str]]:
        return [[cell.plain for cell in cells] for cells in self.cells()]


def _cell(column: Column, row: Row, largest: float | None) -> Cell:
    value = row[column.field]
    text, is_known = column.format(value), value is not None
    labels = [(value, text)] if value and column.style in ("status", "outcome") else []
    if column.style == "outcome" and row.get("is_runaway"):
        labels.append(("loop", "runaway"))
    return Cell(
        text,
        column.style,
        link=column.link(row) if column.link and is_known else None,
        share=value / largest if largest and is_known else 0,
        labels=labels,
        is_partial=column.field == "cost_usd"
        and is_known
        and bool(row.get("unpriced_passes") or row.get("unpriced_charges")),
    )
