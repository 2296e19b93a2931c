"""Ready-made queries, one a file. A file's first line is the question that it answers."""

from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from turnscope_analysis.present.grid import list_text
from turnscope_analysis.sql import SqlFolder
from turnscope_core.errors import TurnscopeError

_QUERIES = SqlFolder(Path(__file__).parent)
# Scripts may still use these earlier names.
_ALIASES = {"dearest_turns": "most_expensive_turns", "dearest_users": "most_expensive_users"}


@dataclass(frozen=True)
class Recipe:
    name: str
    question: str
    sql: str


def recipes() -> list[Recipe]:
    texts = {name: _QUERIES.text(name) for name in _QUERIES.names()}
    return [
        Recipe(name, sql.partition("\n")[0].removeprefix("-- "), sql) for name, sql in texts.items()
    ]


def recipe(name: str) -> Recipe:
    known = {each.name: each for each in recipes()}
    name = _ALIASES.get(name, name)
    if name not in known:
        close = get_close_matches(name, known, n=1)
        hint = f"Did you mean {close[0]}?" if close else "`turnscope sql --cookbook` lists them."
        raise TurnscopeError(f"The cookbook has no query named {name}. {hint}")
    return known[name]


def recipes_text() -> str:
    return list_text([(each.name, each.question) for each in recipes()])
