"""A document for a terminal, a log or a plain mail."""

import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from turnscope_analysis.documents import blocks as doc
from turnscope_analysis.query.grid import grid
from turnscope_collector.text import printable

_WIDTH = 96
_INDENT = "   "


def render(document: doc.Document, room: int | None = None) -> str:
    """`room` is the width of the terminal, if that is where it goes."""
    head = [printable(document.title), "", *_wrapped(document.headline, room, "")]
    head += [] if isinstance(document.blocks[0], doc.Paragraph) else [""]
    return "\n".join([*head, blocks_text(document.blocks, room), ""])


def blocks_text(blocks: Sequence[doc.Block], room: int | None = None) -> str:
    return "\n".join(_blocks(blocks, room, "")).rstrip()


def _blocks(blocks: Sequence[doc.Block], room: int | None, indent: str) -> list[str]:
    """Blocks at the margin stand apart. Within an incident, only tables and sections do."""
    lines: list[str] = []
    was_set_apart = False
    for block in blocks:
        if own := _block(block, room, indent):
            is_set_apart = not indent or isinstance(block, doc.Section | doc.Table)
            lines += [""] if lines and (is_set_apart or was_set_apart) else []
            lines += own
            was_set_apart = is_set_apart
    return lines


def _block(block: doc.Block, room: int | None, indent: str) -> list[str]:
    match block:
        case doc.Paragraph(text):
            return _wrapped(text, room, indent)
        case doc.Bullets(items):
            return [
                line
                for item in items
                for line in _wrapped(item, room, f"{indent}- ", f"{indent}  ")
            ]
        case doc.Table():
            return [indent + line for line in _table(block, room and room - len(indent))]
        case doc.Code(label, text):
            return _labelled(label, text.split("\n"), indent)
        case doc.Links(label, items):
            return _labelled(label, [link.url or link.text for link in items], indent)
        case doc.Section(title, blocks, None):
            return [
                indent + printable(title),
                indent + "=" * len(title),
                *_blocks(blocks, room, indent),
            ]
        case doc.Section(title, blocks, severity):
            inner = indent + _INDENT
            return [
                *_wrapped(f"{title} [{severity}]", room, indent, inner),
                *_blocks(blocks, room, inner),
            ]
        case _:
            return []


def _table(table: doc.Table, room: int | None) -> list[str]:
    """Where room is short, headings and words fold. Figures stay whole."""
    numeric = range(table.text_columns, len(table.header))
    lines = grid(table.header, table.rows, numeric)
    if not room or len(lines[1]) <= room:
        return lines
    widths = [len(rule) or 1 for rule in lines[1].split("  ")]
    columns = list(zip(table.header, *table.rows, strict=True))
    least = [
        max(_unbreakable(cell, column in numeric and row > 0) for row, cell in enumerate(cells))
        for column, cells in enumerate(columns)
    ]
    room -= len(lines[1]) - sum(widths)  # the gaps
    while sum(widths) > room:
        slackest = max(range(len(widths)), key=lambda at: (widths[at] - least[at], widths[at]))
        if widths[slackest] <= max(least[slackest], 1):
            break
        narrower = (_lines(cell, widths[slackest] - 1) for cell in columns[slackest])
        widths[slackest] = max(1, *(len(line) for cell in narrower for line in cell))
    header = _folded(table.header, widths)
    body = [line for row in table.rows for line in _folded(row, widths)]
    top, rule, *rest = grid(header[0], [*header[1:], *body], numeric)
    return [top, *rest[: len(header) - 1], rule, *rest[len(header) - 1 :]]


def _unbreakable(cell: str, may_be_figure: bool) -> int:
    text = printable(cell)
    is_figure = may_be_figure and any(map(str.isdigit, text))
    return len(text) if is_figure else max(map(len, _lines(cell, 1)))


def _folded(row: Sequence[str], widths: list[int]) -> list[tuple[str, ...]]:
    return list(zip_longest(*map(_lines, row, widths), fillvalue=""))


def _lines(cell: str, width: int) -> list[str]:
    text = printable(cell)
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False) or [""]


def _labelled(label: str, lines: list[str], indent: str) -> list[str]:
    """Never wrapped, so that they can be pasted."""
    if len(lines) <= 1:
        return [f"{indent}{label}: {printable(line)}" for line in lines]
    return [f"{indent}{label}:", *(indent + _INDENT + printable(line) for line in lines)]


def _wrapped(text: str, room: int | None, first: str, rest: str | None = None) -> list[str]:
    wrapper = textwrap.TextWrapper(
        min(room or _WIDTH, _WIDTH),
        first,
        rest or first,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return wrapper.wrap(printable(text))
