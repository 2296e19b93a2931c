"""A reader's private copy of a long history, in a few files, for the pages' queries.

A store has a file for each day and table, and DuckDB takes about a millisecond to open one. With
little traffic that is nearly all of a query's time. So the columns that the pages read are copied
into one file for each quarter and table. The copies have no name on disk, so they end with the
process however it ends, and each is closed as soon as one of its segments changes.
"""

import logging
import tempfile
import threading
from collections import defaultdict
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import IO, NamedTuple

import duckdb
import msgspec

from turnscope_analysis.metrics.queries import MetricQuery, page_columns
from turnscope_analysis.sql import Query, literal
from turnscope_analysis.store import Snapshot
from turnscope_analysis.store.manifest import Manifest, Segment
from turnscope_analysis.views import create_views
from turnscope_core.errors import TurnscopeError
from turnscope_core.times import utc_now

_SCHEMA = "history"
_OPEN_FILES = Path("/dev/fd")  # where DuckDB can open a file that has no name
_SETTLED_AFTER = timedelta(days=8)  # newer days still change, and most pages read only those
_MOST_ROWS = 10_000  # a larger file takes longer to read than to open
_FEWEST_FILES = 8

logger = logging.getLogger("turnscope.dashboard")


class _Part(NamedTuple):
    """What one copy holds."""

    table: str
    segments: tuple[tuple[str, str | None], ...]  # the id of each, and that of its dropped rows


class History:
    """Use it on the snapshot's thread. It copies on its own, and no query waits for that."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._lock = threading.Lock()
        self._wanted: dict[_Part, list[Segment]] = {}
        self._copies: dict[_Part, IO[bytes] | None] = {}  # None if it could not be made
        self._thread: threading.Thread | None = None
        self._manifest: Manifest | None = None
        self._views: dict[str, list[_Part]] = {}  # the copies that each table's view reads
        self.follow()

    def follow(self) -> None:
        """Call it after the snapshot has been refreshed."""
        if self._snapshot.manifest == self._manifest:
            return
        self._manifest, self._views = self._snapshot.manifest, {}
        self._want(_parts(self._manifest) if _OPEN_FILES.is_dir() else {})

    def wait(self) -> None:
        """Return once the copies are made."""
        if thread := self._thread:
            thread.join()

    def close(self) -> None:
        self._want({})
        self.wait()

    def cursor(self, query: Query) -> duckdb.DuckDBPyConnection:
        """A cursor on which the query gives the same rows as on the store."""
        self.follow()
        cursor = self._snapshot.prepare(query.sql).cursor()
        if isinstance(query, MetricQuery) and query.page_tables and self._copies:
            cursor.execute(f"create schema if not exists {_SCHEMA}")
            cursor.execute(f"set search_path = '{_SCHEMA},main'")
            for table in query.page_tables:
                self._create_view(cursor, table)
        return cursor

    def _create_view(self, cursor: duckdb.DuckDBPyConnection, table: str) -> None:
        with self._lock:
            copies = {p: file for p, file in self._copies.items() if file and p.table == table}
        if self._views.get(table) == list(copies):
            return
        columns = _column_list(table)
        copied = {segment_id for part in copies for segment_id, _ in part.segments}
        selects = [f"select {columns} from ({self._snapshot.stored(table, without=copied)})"]
        if copies:
            selects.append(f"from read_parquet({literal([*map(_path, copies.values())])})")
        cursor.execute(f"create or replace view stored_{table} as {' union all '.join(selects)}")
        create_views(cursor, [table])
        self._views[table] = list(copies)

    def _want(self, parts: dict[_Part, list[Segment]]) -> None:
        with self._lock:
            self._wanted = parts
            for part in self._copies.keys() - parts.keys():
                if file := self._copies.pop(part):
                    file.close()
            if not self._thread and parts.keys() - self._copies.keys():
                self._thread = threading.Thread(target=self._copy_all, name="turnscope-history")
                self._thread.start()

    def _copy_all(self) -> None:
        while True:
            with self._lock:
                part = next((each for each in self._wanted if each not in self._copies), None)
                if part is None:
                    self._thread = None
                    return
                segments = self._wanted[part]
            file = _copy(self._snapshot, part.table, segments)
            with self._lock:
                if part in self._wanted:
                    self._copies[part] = file
                elif file:
                    file.close()


def _parts(manifest: Manifest) -> dict[_Part, list[Segment]]:
    """In the order of the pages' tables, so that the turns are ready first."""
    settled_before = (utc_now() - _SETTLED_AFTER).date()
    quarters = defaultdict(list)
    for table in page_columns():
        for segment in sorted(manifest.segments, key=lambda each: (each.day, each.id)):
            file, day = segment.tables.get(table), segment.day
            if file and file.rows <= _MOST_ROWS and day < settled_before:
                quarters[table, day.year, (day.month - 1) // 3].append(segment)
    return {
        _Part(table, tuple((each.id, each.dropped_id) for each in segments)): segments
        for (table, *_), segments in quarters.items()
        if len(segments) >= _FEWEST_FILES
    }


def _copy(snapshot: Snapshot, table: str, segments: list[Segment]) -> IO[bytes] | None:
    """None if that fails. Queries then read the store, and report any damage themselves."""
    manifest = msgspec.structs.replace(snapshot.manifest, segments=tuple(segments))
    try:
        with ExitStack() as unless_done:
            file = unless_done.enter_context(tempfile.TemporaryFile())
            with Snapshot(snapshot.directory, manifest, snapshot.settings) as source:
                con = source.with_tables()
                con.execute("set threads = 1")  # the other cores are for the viewers
                con.execute(
                    f"copy (select {_column_list(table)} from ({source.stored(table)})) "
                    f"to '{_path(file)}' "
                    "(format parquet, use_tmp_file false, row_group_size 30_000)"
                )
                con.execute("from read_parquet(?) limit 1", [_path(file)]).fetchall()
            unless_done.pop_all()
    except (OSError, duckdb.Error, TurnscopeError):
        logger.debug("Could not copy %s.", table, exc_info=True)
        return None
    return file


def _column_list(table: str) -> str:
    return ", ".join(f'"{name}"' for name in page_columns()[table])


def _path(file: IO[bytes]) -> str:
    return str(_OPEN_FILES / str(file.fileno()))
