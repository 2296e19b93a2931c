"""A document for a terminal, a log or a plain mail."""

import textwrap
from collections.abc import Sequence

from turnscope_analysis.present.documents import blocks as doc
from turnscope_analysis.present.grid import grid
from turnscope_analysis.present.tables import Table
from turnscope_core.text import printable

_WIDTH = 96
_INDENT = "   "


def render(document: doc.Document, room: int | None = None) -> str:
    """Write a document as text. `room` is the terminal's width, or None for a file or a pipe."""
    head = [printable(document.title), "", *wrapped(document.headline, room, "")]
    head += [] if isinstance(document.blocks[0], doc.Paragraph) else [""]
    return "\n".join([*head, blocks_text(document.blocks, room), ""])


def blocks_text(blocks: Sequence[doc.Block], room: int | None = None) -> str:
    return "\n".join(_blocks(blocks, room, "")).rstrip()


def _blocks(blocks: Sequence[doc.Block], room: int | None, indent: str) -> list[str]:
    """Put blank lines between blocks, but inside an incident only around tables and sections."""
    lines: list[str] = []
    was_set_apart = False
    for block in blocks:
        if own := _block(block, room, indent):
            is_set_apart = not indent or isinstance(block, doc.Section | Table)
            lines += [""] if lines and (is_set_apart or was_set_apart) else []
            lines += own
            was_set_apart = is_set_apart
    return lines


def _block(block: doc.Block, room: int | None, indent: str) -> list[str]:
    match block:
        case doc.Paragraph(text):
            return wrapped(text, room, indent)
        case doc.Bullets(items):
            return [
                line for item in items for line in wrapped(item, room, f"{indent}- ", f"{indent}  ")
            ]
        case Table():
            numeric = [at for at, column in enumerate(block.columns) if column.is_numeric]
            folded = grid(block.header, block.texts(), numeric, room and room - len(indent))
            return [indent + line for lines in folded for line in lines]
        case doc.Code(label, text):
            return _labelled(label, text.split("\n"), indent)
        case doc.Links(label, items):
            return _labelled(label, [link.url or link.text for link in items], indent)
        case doc.Section(title, blocks, None, False):
            return [
                indent + printable(title),
                indent + "=" * len(title),
                *_blocks(blocks, room, indent),
            ]
        case doc.Section(title, blocks, severity):
            inner = indent + _INDENT
            return [
                *wrapped(f"{title} [{severity}]" if severity else title, room, indent, inner),
                *_blocks(blocks, room, inner),
            ]
        case _:
            return []


def _labelled(label: str, lines: list[str], indent: str) -> list[str]:
    """Write lines under a label. They are never wrapped, so that they can be pasted."""
    if len(lines) <= 1:
        return [f"{indent}{label}: {printable(line)}" for line in lines]
    return [f"{indent}{label}:", *(indent + _INDENT + printable(line) for line in lines)]


def wrapped(text: str, room: int | None, first: str, rest: str | None = None) -> list[str]:
    """Wrap text into lines. The first line starts with `first`, and the others with `rest`."""
    wrapper = textwrap.TextWrapper(
        min(room or _WIDTH, _WIDTH),
        first,
        rest or first,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return wrapper.wrap(printable(text))
