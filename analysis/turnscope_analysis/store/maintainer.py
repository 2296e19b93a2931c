"""The maintainer: turns the inbox into tables, one published manifest at a time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import duckdb

from turnscope_analysis.store import cleanup, compaction, restate
from turnscope_analysis.store.absorb import Absorbed, absorb
from turnscope_analysis.store.backlog import BATCH_FILES, Batch, read_batch
from turnscope_analysis.store.damaged import DamagedFile, set_aside
from turnscope_analysis.store.derivation import workbench
from turnscope_analysis.store.directory import Directory
from turnscope_analysis.store.lock import maintainer_lock
from turnscope_analysis.store.manifest import (
    Kind,
    LostRaceError,
    Manifest,
    Segment,
    latest_manifest,
    publish,
)
from turnscope_analysis.store.retention import RetentionSettings, expire
from turnscope_analysis.store.segments import Segments
from turnscope_collector.prices import PriceBook
from turnscope_collector.settings import Settings
from turnscope_collector.storage import Files, Location, layout, open_files
from turnscope_collector.storage.files import explained
from turnscope_collector.storage.inbox import Inbox
from turnscope_collector.storage.local import DRAFTS

LOCK_TIMEOUT = 600.0

# Told what is being done, how many of its units are done, and how many there are.
Progress = Callable[[str, int, int], None]
Restatement = Callable[[Manifest, Segment, Settings], list[Segment]]


@dataclass
class Maintained:
    files: int = 0  # taken from the inbox
    spans: int = 0  # in those files, repeats included
    new_spans: int = 0
    traces: int = 0  # that the store did not have
    turns: int = 0  # how many more the store has
    ignored_spans: int = 0  # of traces that were forgotten, or frozen by retention
    merged_segments: int = 0
    expired_segments: int = 0
    restated_segments: int = 0
    deleted_files: int = 0
    damaged: list[DamagedFile] = field(default_factory=list)


class Maintainer:
    """Keep one open to maintain a store again and again. It is for one thread at a time.

    With `overlay`, it works on the inbox there, and nothing is written to the store.
    """

    def __init__(
        self,
        location: Location,
        settings: Settings,
        *,
        progress: Progress = lambda *_: None,
        overlay: Files | None = None,
    ) -> None:
        self.location, self.files, self.settings = location, open_files(location), settings
        self.retention = settings.section("retention", RetentionSettings)
        self.manifest, self.done = Manifest(), Maintained()
        self.progress, self._overlay, self._resources = progress, overlay, ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @cached_property
    def segments(self) -> Segments:
        directory = Directory(self.files, self._overlay)
        if root := directory.writable.root:
            return Segments(directory, root / DRAFTS)
        scratch = self._resources.enter_context(TemporaryDirectory(prefix="turnscope-"))
        return Segments(directory, Path(scratch))

    @cached_property
    def connection(self) -> duckdb.DuckDBPyConnection:
        return self._resources.enter_context(workbench(self.segments.scratch))

    def run(self, *, timeout: float = LOCK_TIMEOUT) -> Maintained:
        """The routine round. Afterwards the tables hold all that was acknowledged before it."""
        with self.session(timeout):
            self.drain()
            self.expire()
            self.compact()
            self.clean_up_if_due()
        return self.done

    @contextmanager
    def session(self, timeout: float = LOCK_TIMEOUT) -> Iterator[None]:
        """Holds the lock for the steps below, and starts `done` afresh."""
        with explained(self.files, "maintain"):
            layout.require_store(self.files)
            with maintainer_lock(self.files, timeout):
                self.manifest, self.done = latest_manifest(self.files), Maintained()
                self.segments.scratch.mkdir(exist_ok=True)
                self.segments.index.keep_only(self.manifest.segments)
                yield

    def commit(self, change: Callable[[Manifest], Manifest]) -> None:
        """Publish `change` of the latest manifest, doing it again if a rival gets in first."""
        while True:
            try:
                changed = change(self.manifest)
                if changed != self.manifest:
                    self.manifest = changed if self._overlay else publish(self.files, changed)
                return
            except (LostRaceError, FileNotFoundError):
                latest = latest_manifest(self.files)
                if self._overlay or latest.number == self.manifest.number:
                    raise
                self.manifest = latest

    def drain(self) -> None:
        inbox = self.segments.directory.writable
        waiting = dict.fromkeys(entry.name for entry in layout.waiting_files(inbox))
        taken = 0
        while waiting:
            self.progress("Reading the inbox", taken, taken + len(waiting))
            batch = read_batch(inbox, list(islice(waiting, BATCH_FILES)))
            self._absorb(inbox, batch)
            taken += len(batch.read)
            for name in batch.read + batch.missing:
                del waiting[name]
            if batch.missing:
                waiting |= dict.fromkeys(entry.name for entry in layout.merged_files(inbox))
            del batch  # or two would be in memory at once

    def expire(self) -> None:
        before = len(self.manifest.segments)
        self.commit(lambda manifest: expire(manifest, self.retention))
        self.done.expired_segments += max(0, before - len(self.manifest.segments))

    def compact(self, *, fully: bool = False) -> None:
        def merge(manifest: Manifest) -> Manifest:
            sources = compaction.next_merge(manifest, fully=fully)
            return self.segments.merge(manifest, sources) if sources else manifest

        while sources := compaction.next_merge(self.manifest, fully=fully):
            self.commit(merge)
            self.done.merged_segments += len(sources)

    def clean_up(self, grace_seconds: float) -> None:
        self.done.deleted_files += cleanup.clean_up(self.files, grace_seconds)

    def clean_up_if_due(self) -> None:
        grace_seconds = self.retention.grace_minutes * 60
        if cleanup.is_due(self.files, grace_seconds):
            self.clean_up(grace_seconds)

    def rebuild(self) -> None:
        key = Inbox(self.location).fingerprint_key()

        def decode(manifest: Manifest, segment: Segment, settings: Settings) -> list[Segment]:
            return restate.decode_again(self.segments, segment, manifest.new_id(), key, settings)

        self._restate("Decoding spans", "spans", decode)
        derive = partial(restate.derive_again, self.connection, self.segments)
        self._restate("Deriving turns", "derived", derive)

    def reprice(self) -> None:
        price = partial(restate.price_again, self.connection, self.segments)
        self._restate("Pricing turns", "derived", price)

    def _absorb(self, inbox: Files, batch: Batch) -> None:
        result = Absorbed(self.manifest)

        def change(manifest: Manifest) -> Manifest:
            nonlocal result
            result = absorb(self.connection, self.segments, manifest, batch.spans, self.settings)
            return result.manifest

        if batch.spans.num_rows:
            self.commit(change)
        self.done.damaged += [set_aside(inbox, each) for each in batch.rejects + result.rejects]
        # A crash before this line leaves files whose spans are stored: they change nothing.
        inbox.delete(batch.read)
        self.done.files += len(batch.read)
        self.done.spans += batch.spans.num_rows
        self.done.new_spans += result.new_spans
        self.done.traces += result.new_traces
        self.done.turns += result.new_turns
        self.done.ignored_spans += result.ignored_spans

    def _restate(self, label: str, kind: Kind, restatement: Restatement) -> None:
        """Replace each segment in a manifest of its own, so that an interruption loses little."""
        restated: set[str] = set()

        def stale(manifest: Manifest) -> list[Segment]:
            return [segment for segment in manifest.of_kind(kind) if segment.id not in restated]

        def change(manifest: Manifest) -> Manifest:
            settings = manifest.effective(self.settings)
            old = stale(manifest)[:1]
            new = [each for segment in old for each in restatement(manifest, segment, settings)]
            restated.update(segment.id for segment in new)
            return manifest.replacing(old, new).remembering(settings, PriceBook(settings).name)

        total = len(stale(self.manifest))
        while left := len(stale(self.manifest)):
            self.progress(label, max(0, total - left), total)
            self.commit(change)
        self.done.restated_segments += total


def maintain(
    location: Location, settings: Settings, *, timeout: float = LOCK_TIMEOUT
) -> Maintained:
    """One routine round: see `Maintainer.run`."""
    with Maintainer(location, settings) as maintainer:
        return maintainer.run(timeout=timeout)
