"""Real questions, one a file. A file's first line is its question."""

from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from turnscope_core.errors import TurnscopeError


@dataclass(frozen=True)
class Recipe:
    name: str
    question: str
    sql: str


def recipes() -> list[Recipe]:
    found = []
    for file in sorted(Path(__file__).parent.glob("*.sql")):
        sql = file.read_text("utf-8")
        found.append(Recipe(file.stem, sql.partition("\n")[0].removeprefix("-- "), sql))
    return found


def recipe(name: str) -> Recipe:
    known = {each.name: each for each in recipes()}
    if name not in known:
        close = get_close_matches(name, known, n=1)
        hint = f"Did you mean {close[0]}?" if close else "`turnscope sql --cookbook` lists them."
        raise TurnscopeError(f"The cookbook has no query named {name}. {hint}")
    return known[name]


def recipes_text() -> str:
    found = recipes()
    width = max(len(each.name) for each in found)
    return "\n".join(f"{each.name:{width}}  {each.question}" for each in found)
