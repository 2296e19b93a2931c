"""Tells a name from free text. Some clients put the user's task in a span's name."""

import re

REMOVED = "[removed]"
_NAME = re.compile(r"[^\s?!,;\"]{1,100}( [^\s?!,;\"]{1,40}){0,4}")
_WORD = r"[\w.:/<>()\[\]{}*#$-]{1,100}"
# Two words, or more if they are capitalised as a name is.
_SURELY_NAME = re.compile(rf"{_WORD}( {_WORD}|( [A-Z0-9][\w.-]{{0,30}}){{2,4}})?", re.ASCII)
_OPERATION = re.compile(r"[a-z]+[_.][\w.]{1,40} |[A-Z]{3,8} ", re.ASCII)
_CREWAI_TASK = re.compile(r"(?<=\.).+(?=\.execute$)|^.+(?=\.task$)", re.DOTALL)


def name_or_none(text: str) -> str | None:
    """A span's name, if it can be that of an agent or a tool: a few words that are no sentence."""
    # Some scripts write a sentence with no spaces.
    return text if _NAME.fullmatch(text) and (text.isascii() or len(text) <= 32) else None


def without_free_text(name: str, scope: str = "") -> str:
    """A span's or an event's name as it may be stored when content is not."""
    if "crewai" in scope:
        name = _CREWAI_TASK.sub(REMOVED, name)
    if not name or _SURELY_NAME.fullmatch(name):
        return name
    operation = _OPERATION.match(name)
    return (operation[0] if operation else "") + REMOVED
