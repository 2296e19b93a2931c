"""Rows lined up for a terminal. Rich's tables take a millisecond a row, which is too slow here."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from itertools import zip_longest
from typing import Any

from turnscope_analysis.present.formats import Cells, result_text
from turnscope_core.text import printable

_GAP = "  "
_NARROWEST_CUT = 32  # a whole id


def grid(
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    numeric: Collection[int] = (),
    room: int | None = None,
) -> list[list[str]]:
    """Return the lines of the header, and then those of each row.

    `numeric` holds the columns that align right. To fit `room`, text wraps, but numbers never do.
    """
    table = [[printable(cell) for cell in line] for line in (header, *rows)]
    widths = _widths(table)
    if room:
        widths = _folding_widths(table, numeric, widths, room)
    top, *body = (
        [
            _line(cells, numeric, widths)
            for cells in zip_longest(*map(_wrapped, row, widths), fillvalue="")
        ]
        for row in table
    )
    return [[*top, _rule(widths)], *body]


def result_lines(
    columns: Sequence[str], rows: Sequence[Cells], room: int | None = None
) -> list[str]:
    """Lay out a query's rows.

    To fit `room`, column names wrap and long text is cut. If that is not enough, each row is listed
    with one column a line.
    """
    names = [printable(name) for name in columns]
    cells = [[printable(result_text(value)) for value in row] for row in rows]
    numeric = {i for row in rows for i, value in enumerate(row) if _is_number(value)}
    widths = _widths([names, *cells])
    if not room or _narrowed(widths, room) == widths:
        return _aligned([names], cells, numeric, widths)
    words = [name.replace("_", "_\n").split("\n") for name in names]
    needed = _widths([[max(each, key=_width) for each in words], *cells])
    fitted = _narrowed(needed, room)
    if fitted is None or len(rows) == 1:
        return _records(names, cells)
    folded = zip_longest(*map(_folded, words, fitted), fillvalue="")
    return _aligned(list(folded), cells, numeric, fitted)


def list_text(rows: Sequence[Sequence[str]]) -> str:
    """Line up rows that need no header, such as names and their descriptions."""
    widths = _widths(rows)
    return "\n".join(_line(cells, (), widths) for cells in rows)


def _aligned(
    header: Sequence[Sequence[str]],
    rows: Sequence[Sequence[str]],
    numeric: Collection[int],
    widths: Sequence[int],
) -> list[str]:
    top, body = ([_line(cells, numeric, widths) for cells in part] for part in (header, rows))
    return [*top, _rule(widths), *body]


def _line(cells: Sequence[str], numeric: Collection[int], widths: Sequence[int]) -> str:
    columns = enumerate(zip(cells, widths, strict=True))
    return _GAP.join(_fit(cell, width, at in numeric) for at, (cell, width) in columns).rstrip()


def _rule(widths: Sequence[int]) -> str:
    return _GAP.join("-" * width for width in widths)


def _folding_widths(
    table: list[list[str]], numeric: Collection[int], widths: list[int], room: int
) -> list[int]:
    """Narrow the column with the most to spare, until the table fits or none can shrink."""

    def folded(cells: Iterable[str], width: int) -> int:
        return max(_width(line) for cell in cells for line in _wrapped(cell, width))

    columns = [set(cells) for cells in zip(*table, strict=True)]
    least = [folded(cells, 1) for cells in columns]
    for at in numeric:
        figures = (row[at] for row in table[1:] if any(map(str.isdigit, row[at])))
        least[at] = max([least[at], *map(_width, figures)])
    widths, room = list(widths), room - len(_GAP) * (len(widths) - 1)
    while sum(widths) > room:
        at = max(range(len(widths)), key=lambda at: (widths[at] - least[at], widths[at]))
        if widths[at] <= least[at]:
            break
        widths[at] = max(least[at], folded(columns[at], widths[at] - 1))
    return widths


def _wrapped(cell: str, width: int) -> list[str]:
    """Wrap a cell between words by display width, which is double for some scripts."""
    if _width(cell) <= width:
        return [cell]
    return _folded(cell.split() or [""], width, " ")


def _folded(words: list[str], width: int, joint: str = "") -> list[str]:
    lines = words[:1]
    for word in words[1:]:
        if _width(lines[-1] + joint + word) <= width:
            lines[-1] += joint + word
        else:
            lines.append(word)
    return lines


def _records(names: list[str], cells: list[list[str]]) -> list[str]:
    width, lines = max(map(_width, names)), []
    for number, row in enumerate(cells, 1):
        lines.append(f"-- row {number} --")
        lines += (
            _fit(name, width, False) + _GAP + cell for name, cell in zip(names, row, strict=True)
        )
    return lines or [", ".join(names)]


def _narrowed(widths: list[int], room: int) -> list[int] | None:
    room -= len(_GAP) * (len(widths) - 1)
    for most in range(max(room, _NARROWEST_CUT), _NARROWEST_CUT - 1, -1):
        if sum(cut := [min(width, most) for width in widths]) <= room:
            return cut
    return None


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _widths(lines: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(_width, column)) for column in zip(*lines, strict=True)]


def _fit(cell: str, width: int, is_right: bool) -> str:
    if _width(cell) > width:
        cell = cell[: width - 1]
        while _width(cell) >= width:
            cell = cell[:-1]
        cell += "…"
    padding = " " * (width - _width(cell))
    return padding + cell if is_right else cell + padding


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(each) else 1 + (unicodedata.east_asian_width(each) in "WF")
        for each in text
    )
