"""Opens a store for reading: with all that it has acknowledged, and with current incidents."""

from contextlib import ExitStack

from turnscope_analysis.store.directory import Directory
from turnscope_analysis.store.manifest import Manifest
from turnscope_analysis.store.pins import pin_latest
from turnscope_analysis.store.snapshot import _INCIDENT_TABLES, Snapshot
from turnscope_core.settings import Settings
from turnscope_ingest.storage import Files, Location, layout, open_files
from turnscope_ingest.storage.files import explained


class LiveSnapshot(Snapshot):
    def refresh(self) -> None:
        """Move on to all that has been acknowledged by now. The connection stays the same."""
        before = self._manifest
        with ExitStack() as resources:
            self._directory, self._manifest = _current(
                self._directory.store, self._given_settings, resources
            )
            self._resources.close()
            self._resources = resources.pop_all()
        if self._has_incidents:  # they also depend on the time
            for name in _INCIDENT_TABLES:
                self._con.execute(f"drop table if exists {name}")
            self._has_incidents = False
        if self._manifest != before:
            stale, self._views = self._views, set()
            self._with_views(stale)


def open_snapshot(location: Location, settings: Settings) -> LiveSnapshot:
    snapshot = LiveSnapshot(Directory(open_files(location)), Manifest(), settings)
    try:
        snapshot.refresh()
    except BaseException:
        snapshot.close()
        raise
    return snapshot


def _current(files: Files, settings: Settings, resources: ExitStack) -> tuple[Directory, Manifest]:
    with explained(files, "read"):
        layout.require_store(files)
        # In this order: a file leaves the inbox only after a manifest holds its spans.
        backlog = {entry.name for entry in layout.waiting_files(files)}
        if not backlog:
            return Directory(files), pin_latest(files, resources)

        from turnscope_analysis.pipeline.catch_up import catch_up

        return catch_up(files, backlog, settings, resources)
