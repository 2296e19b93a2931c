"""The store as the pages read it: one snapshot for all viewers, kept fresh."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from turnscope_analysis.metrics import run_queries
from turnscope_analysis.pipeline import LiveSnapshot, open_snapshot
from turnscope_analysis.sql import Query, Row
from turnscope_core.settings import Settings
from turnscope_dashboard.settings import DashboardSettings
from turnscope_ingest.storage.layout import NoStoreError

_MOST_ANSWERS = 256


class Source:
    def __init__(self, store: str, settings: Settings) -> None:
        self.store, self.store_settings = store, settings
        self.settings = settings.section("dashboard", DashboardSettings)
        self.missing_store: str | None = None  # why there is nothing to read yet
        self._lock = threading.RLock()
        self._snapshot: LiveSnapshot | None = None
        self._answers: dict[str, list[Row]] = {}
        self._read_at = 0.0
        self.refresh()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._close()

    def refresh(self, *, if_older_than: float = 0) -> None:
        """Move on to what the store holds now. It may have been made or replaced meanwhile."""
        with self._lock:
            is_recent = time.monotonic() - self._read_at < if_older_than
            if is_recent and self._snapshot and not self._snapshot.is_expired:
                return
            self._answers.clear()
            try:
                if self._snapshot:
                    self._snapshot.refresh()
                else:
                    self._snapshot = open_snapshot(self.store, self.store_settings)
                    # Viewers share this snapshot, so none should wait for what `serve` will do.
                    self._snapshot.may_lag = True
                self.missing_store = None
            except NoStoreError as error:
                self._close()
                self.missing_store = str(error)
            self._read_at = time.monotonic()

    @contextmanager
    def snapshot(self) -> Iterator[LiveSnapshot]:
        """For one viewer at a time. Draw nothing meanwhile."""
        with self._lock:
            if self._snapshot is None:
                raise NoStoreError(self.missing_store)
            with self._snapshot.blaming_files():
                yield self._snapshot

    def rows(self, query: Query) -> list[Row]:
        return self.rows_of_each([query])[0]

    def rows_of_each(self, queries: Sequence[Query]) -> list[list[Row]]:
        """Shared among viewers until the next refresh, so do not change them."""
        with self.snapshot() as snapshot:
            if len(self._answers) >= _MOST_ANSWERS:
                self._answers.clear()
            new = [query for query in queries if repr(query) not in self._answers]
            self._answers.update(zip(map(repr, new), run_queries(snapshot, new), strict=True))
            return [self._answers[repr(query)] for query in queries]

    def _close(self) -> None:
        if self._snapshot:
            self._snapshot.close()
        self._snapshot = None
