"""Where the SQL files of a report, a comparison or a backtest run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection, Error

from turnscope_analysis.metrics.filters import Filter
from turnscope_analysis.metrics.queries import Query, read_sql
from turnscope_analysis.sql import Row, rows
from turnscope_analysis.store import Snapshot


class Workspace:
    """Temporary tables belong to its cursor, so they cannot clash with a user's and go with it."""

    def __init__(self, con: DuckDBPyConnection, folder: Path) -> None:
        self.con, self._folder = con, folder

    def pick(self, chosen: Filter, *tables: str) -> None:
        """Make `picked_<table>`: the rows of the turns that `chosen` lets through."""
        for table in ("turns", *tables):
            self.con.execute(
                f"create or replace temp view picked_{table} as {picked(chosen, table)}"
            )

    def rows(self, model: str, key: str = "", /, **values: Any) -> list[Row]:
        """`key` is SQL for the model's `{key}`."""
        return rows(self.con, self._read(model).replace("{key}", key), values)

    def keep(self, model: str, /, **values: Any) -> None:
        """Leave the model's rows as a table of its name."""
        self.con.execute(f"create or replace temp table {model} as {self._read(model)}", values)

    def _read(self, model: str) -> str:
        return read_sql(self._folder / f"{model}.sql")


@contextmanager
def workspace(snapshot: Snapshot, folder: Path, *tables: str) -> Iterator[Workspace]:
    """With `turns` and `tables` in place, for the models in `folder`."""
    try:
        with snapshot.prepare(" ".join(("turns", *tables))).cursor() as con:
            yield Workspace(con, folder)
    except Error:
        snapshot.require_unexpired()
        raise


def picked(chosen: Filter, table: str = "turns") -> str:
    """With its values written in, as a view needs them."""
    return Query(chosen.picked(table), chosen.parameters()).text
