"""Loads SQL files."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from turnscope_analysis.sql.query import Fragments, Query, splice


class SqlFolder:
    """A file's name is its path in the folder, without `.sql`. All files share `fragments`."""

    def __init__(self, path: Path, fragments: Fragments | None = None) -> None:
        self._path, self._fragments = path, fragments or {}

    def __contains__(self, name: str) -> bool:
        return self._file(name).exists()

    def names(self) -> list[str]:
        return sorted(file.stem for file in self._path.glob("*.sql"))

    def text(self, name: str, fragments: Fragments | None = None) -> str:
        """The file's SQL, with its fragments spliced in."""
        return splice(_read(self._file(name)), {**self._fragments, **(fragments or {})})

    def query(
        self, name: str, values: Mapping[str, object], fragments: Fragments | None = None
    ) -> Query:
        return Query.bind(self.text(name, fragments), values)

    def _file(self, name: str) -> Path:
        return self._path / f"{name}.sql"


@cache
def _read(file: Path) -> str:
    return file.read_text("utf-8")
