"""Rows lined up for a terminal. Rich's tables take a millisecond a row, which is too slow here."""

import math
import unicodedata
from collections.abc import Collection, Sequence
from decimal import Decimal
from itertools import zip_longest
from typing import Any

from turnscope_analysis.query.formats import cell_text
from turnscope_analysis.query.result import Cells
from turnscope_collector.text import printable

_GAP = "  "
_NARROWEST_CUT = 32  # a whole id


def grid(
    header: Sequence[str], rows: Sequence[Sequence[str]], numeric: Collection[int] = ()
) -> list[str]:
    """Lines of aligned cells. `numeric` holds the columns that align right."""
    lines = [[printable(cell) for cell in line] for line in (header, *rows)]
    return _aligned(lines[:1], lines[1:], numeric, _widths(lines))


def result_lines(
    columns: Sequence[str], rows: Sequence[Cells], room: int | None = None
) -> list[str]:
    """A query's rows. To fit `room`, names fold and text is cut, or each row stands upright."""
    names = [printable(name) for name in columns]
    cells = [[printable(_shown(value)) for value in row] for row in rows]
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


def _aligned(
    header: Sequence[Sequence[str]],
    rows: Sequence[Sequence[str]],
    numeric: Collection[int],
    widths: Sequence[int],
) -> list[str]:
    return [
        _GAP.join(
            _fit(cell, width, column in numeric)
            for column, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in (*header, ["-" * width for width in widths], *rows)
    ]


def _folded(words: list[str], width: int) -> list[str]:
    lines = words[:1]
    for word in words[1:]:
        if _width(lines[-1] + word) <= width:
            lines[-1] += word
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


def _shown(value: Any) -> str:
    if value is None:
        return "NULL"
    if not isinstance(value, float) or not math.isfinite(value) or not 1e-12 < abs(value) < 1e15:
        return cell_text(value)
    # Six digits or the cents, whichever says more. CSV and JSON keep every digit.
    decimals = max(2, 5 - math.floor(math.log10(abs(value))))
    text = f"{value:.{decimals}f}".rstrip("0")
    return text + "0" if text.endswith(".") else text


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
