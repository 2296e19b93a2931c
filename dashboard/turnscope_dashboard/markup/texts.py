"""How captured text reads on a page."""

import json

from turnscope_core.text import printable

_LONGEST_CONTENT = 20_000


def readable(text: str) -> str:
    """Keep lines and tabs, and spell out the characters that would hide or reorder text."""
    lines = text.replace("\r\n", "\n").split("\n")
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in lines)


def content(text: str) -> str:
    """Indent captured text if it is JSON, and cut it if it is too long for a page."""
    if text.startswith(("{", "[")) and len(text) <= _LONGEST_CONTENT:
        try:
            return json.dumps(json.loads(text), indent=2, ensure_ascii=False)
        except (ValueError, RecursionError):
            return text
    rest = len(text) - _LONGEST_CONTENT
    return text if rest <= 0 else f"{text[:_LONGEST_CONTENT]}\n… and {rest:,} more characters"
