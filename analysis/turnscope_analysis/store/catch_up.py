"""How a reader comes to see a backlog: it maintains, waits for whoever does, or works aside."""

import time
from collections.abc import Callable
from contextlib import suppress

from turnscope_analysis.store.lock import BusyError
from turnscope_analysis.store.maintainer import Maintainer
from turnscope_analysis.store.manifest import Manifest, latest_manifest
from turnscope_collector.settings import Settings
from turnscope_collector.storage import Files, StorageError, layout

# How long another maintainer may take none of the backlog before a reader stops waiting for it.
PATIENCE_SECONDS = 5.0


def catch_up(
    files: Files, backlog: set[str], settings: Settings, new_overlay: Callable[[], Files]
) -> Manifest:
    """A manifest with all the spans of `backlog`. Some of its files may be in an overlay."""
    with suppress(StorageError):  # a read-only store or a full disk must not stop a read
        if _maintain_or_wait(files, backlog, settings):
            return latest_manifest(files)
    overlay = new_overlay()
    _copy_inbox(files, overlay)
    with Maintainer(files.location, settings, overlay=overlay) as maintainer:
        # Read last: whatever has left the inbox by now is in this manifest.
        maintainer.manifest = latest_manifest(files)
        maintainer.drain()
        return maintainer.manifest


def _maintain_or_wait(files: Files, backlog: set[str], settings: Settings) -> bool:
    deadline = time.monotonic() + PATIENCE_SECONDS
    with Maintainer(files.location, settings) as maintainer:
        while time.monotonic() < deadline:
            # Retention is left out: a read never deletes data.
            with suppress(BusyError), maintainer.session(timeout=0.1):
                maintainer.drain()
                maintainer.compact()
                maintainer.clean_up_if_due()
                return True
            left = backlog & {entry.name for entry in layout.waiting_files(files)}
            if left != backlog:
                deadline = time.monotonic() + PATIENCE_SECONDS
                # A file that has gone was either stored or merged into another.
                backlog = left | {entry.name for entry in layout.merged_files(files)}
            if not backlog:
                return True
    return False


def _copy_inbox(files: Files, overlay: Files) -> None:
    assert overlay.root is not None
    waiting, seen = layout.waiting_files(files), set()
    while waiting:
        is_complete = True
        for entry in waiting:
            seen.add(entry.name)
            copy = overlay.root / entry.name
            copy.parent.mkdir(parents=True, exist_ok=True)
            try:
                copy.write_bytes(files.read(entry.name))
            except FileNotFoundError:
                is_complete = False
        merged = [] if is_complete else layout.merged_files(files)
        waiting = [entry for entry in merged if entry.name not in seen]
