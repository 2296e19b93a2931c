"""A document as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from turnscope_analysis.present.documents import blocks as doc
from turnscope_analysis.present.tables import Table
from turnscope_core.text import printable

# Markup; an underscore that could begin or end it; and what makes a link or an emoji unasked.
_ACTIVE = re.compile(
    r"[\\`*\[\]|~$#{}]|^[-+=]"
    r"|(?<![^\W_])_|_(?![^\W_])"
    r"|:(?=[^\s\d])|(?<!\d):(?=\d)|(?<=www)\.",
    re.IGNORECASE,
)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")


def render(document: doc.Document) -> str:
    head = [f"# {escaped(document.title)}", f"**{escaped(document.headline)}**"]
    return "\n\n".join([*head, *_blocks(document.blocks, 2)]) + "\n"


def escaped(text: str) -> str:
    text = _ACTIVE.sub(r"\\\g<0>", printable(text).strip()).translate(_ENTITIES)
    # No escape stops a mention, but an invisible word joiner does.
    return _NUMBERED.sub(r"\1\\\2", text).replace("@", "@\u2060")


def _blocks(blocks: Sequence[doc.Block], level: int) -> list[str]:
    return [text for block in blocks if (text := _block(block, level))]


def _block(block: doc.Block, level: int) -> str:
    match block:
        case doc.Paragraph(text):
            return escaped(text)
        case doc.Bullets(items):
            return "\n".join(f"- {escaped(item)}" for item in items)
        case Table():
            rule = ("--:" if column.is_numeric else "---" for column in block.columns)
            lines = [
                map(escaped, block.header),
                rule,
                *(map(escaped, row) for row in block.texts()),
            ]
            return "\n".join(map(_table_row, lines))
        case doc.Code(label, text):
            code = "\n".join(map(printable, text.split("\n")))
            return f"{label}:\n\n{_ticks(code, 3)}sql\n{code}\n{_ticks(code, 3)}"
        case doc.Links(label, items) if items:
            return f"{label}: {', '.join(map(_link, items))}"
        case doc.Section(title, blocks, severity):
            heading = f"{'#' * level} {escaped(title)}" + (f" ({severity})" if severity else "")
            return "\n\n".join([heading, *_blocks(blocks, level + 1)])
        case _:
            return ""


def _table_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _link(link: doc.Link) -> str:
    if link.url:
        return f"[{escaped(link.text)}]({quote(link.url, safe=':/?=&%#+@[]')})"
    ticks, padding = _ticks(link.text, 1), " " * ("`" in link.text)
    return f"{ticks}{padding}{printable(link.text)}{padding}{ticks}"


def _ticks(code: str, fewest: int) -> str:
    """Return more backticks than `code` has in a row, so that it cannot close them."""
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", code))])
