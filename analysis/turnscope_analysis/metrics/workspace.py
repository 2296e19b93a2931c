"""Where the SQL files of a report, a comparison or a backtest run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from turnscope_analysis.metrics.filters import LAST_SEEN, Filter
from turnscope_analysis.metrics.queries import SHARED_FRAGMENTS
from turnscope_analysis.sql import Runner, SqlFolder
from turnscope_analysis.store import Snapshot


class Workspace(Runner):
    def pick(self, chosen: Filter, *tables: str) -> None:
        """Make `picked_<table>`: the rows of the turns that `chosen` lets through."""
        self.create("temp view picked_turns", chosen.query())
        self.pick_related(chosen, *tables)

    def pick_related(self, chosen: Filter, *tables: str) -> None:
        """Make `picked_<table>` for other tables, once `picked_turns` is in place."""
        last_seen_at = None
        if tables and chosen.until:
            [(last_seen_at,)] = self.con.execute(LAST_SEEN).fetchall()
        for table in tables:
            self.create(f"temp view picked_{table}", chosen.query(table, last_seen_at))


@contextmanager
def workspace(snapshot: Snapshot, folder: Path, *tables: str) -> Iterator[Workspace]:
    """With `turns` and `tables` in place, for the models in `folder`."""
    with snapshot.blaming_files(), snapshot.with_tables("turns", *tables).cursor() as con:
        yield Workspace(con, SqlFolder(folder, SHARED_FRAGMENTS))
