"""A document for a terminal, a log or a plain mail."""

import textwrap
from collections.abc import Sequence

from turnscope_analysis.query.grid import grid
from turnscope_analysis.report import document as doc
from turnscope_collector.text import printable

_WIDTH = 96
_INDENT = "   "


def render(document: doc.Document) -> str:
    head = [printable(document.title), "", *_wrapped(document.headline, "")]
    head += [] if isinstance(document.blocks[0], doc.Paragraph) else [""]
    return "\n".join([*head, blocks_text(document.blocks), ""])


def blocks_text(blocks: Sequence[doc.Block]) -> str:
    return "\n".join(_blocks(blocks, "")).rstrip()


def _blocks(blocks: Sequence[doc.Block], indent: str) -> list[str]:
    """Blocks at the margin stand apart. Within an incident, only tables and sections do."""
    lines: list[str] = []
    was_set_apart = False
    for block in blocks:
        if own := _block(block, indent):
            is_set_apart = not indent or isinstance(block, doc.Section | doc.Table)
            lines += [""] if lines and (is_set_apart or was_set_apart) else []
            lines += own
            was_set_apart = is_set_apart
    return lines


def _block(block: doc.Block, indent: str) -> list[str]:
    match block:
        case doc.Paragraph(text):
            return _wrapped(text, indent)
        case doc.Bullets(items):
            return [line for item in items for line in _wrapped(item, f"{indent}- ", f"{indent}  ")]
        case doc.Table(header, rows, text_columns):
            return [indent + line for line in grid(header, rows, range(text_columns, len(header)))]
        case doc.Code(label, text):
            return _labelled(label, text.split("\n"), indent)
        case doc.Links(label, items):
            return _labelled(label, [link.url or link.text for link in items], indent)
        case doc.Section(title, blocks, None):
            return [indent + printable(title), indent + "=" * len(title), *_blocks(blocks, indent)]
        case doc.Section(title, blocks, severity):
            inner = indent + _INDENT
            return [*_wrapped(f"{title} [{severity}]", indent, inner), *_blocks(blocks, inner)]
        case _:
            return []


def _labelled(label: str, lines: list[str], indent: str) -> list[str]:
    """Never wrapped, so that they can be pasted."""
    if len(lines) <= 1:
        return [f"{indent}{label}: {printable(line)}" for line in lines]
    return [f"{indent}{label}:", *(indent + _INDENT + printable(line) for line in lines)]


def _wrapped(text: str, first: str, rest: str | None = None) -> list[str]:
    wrapper = textwrap.TextWrapper(
        _WIDTH, first, rest or first, break_long_words=False, break_on_hyphens=False
    )
    return wrapper.wrap(printable(text))
