"""Keeps a folder's disk from filling with replaced files, and room in hand for when it fills."""

import math
import os
import shutil
from contextlib import suppress

from turnscope_analysis.store import cleanup
from turnscope_analysis.store.faults import DamagedStoreError
from turnscope_analysis.store.lock import LOCKS
from turnscope_analysis.store.manifest import Manifest
from turnscope_ingest.storage import Files

RESERVE = f"{LOCKS}/reserve"
_LOW_BYTES = 1 << 30  # with more than this free, nothing here acts
_PUBLISHING_BYTES = 1 << 20  # a manifest, its base and the small files that go with them
_MOST_OF_DISK = 1 / 8
_BLOCK = 1 << 20
_LIVE_DRAFT_SECONDS = 60


class Space:
    """For the holder of the maintainer's lock. On a bucket it does nothing."""

    def __init__(self, files: Files) -> None:
        self._files, self._root = files, files.root
        self._free_when_swept = math.inf
        self._was_full = False

    @property
    def reserved_bytes(self) -> int:
        with suppress(FileNotFoundError):
            return (self._root / RESERVE).stat().st_size if self._root else 0
        return 0

    def sweep_if_low(self) -> int:
        """Deletes the replaced files that no reader has open. Returns their number."""
        if not self._root:
            return 0
        disk = shutil.disk_usage(self._root)
        is_low = disk.free < min(_LOW_BYTES, disk.total / 2)
        # A sweep lists every file, so the next waits until an eighth of the room has gone.
        if not (self._was_full or (is_low and disk.free <= 7 / 8 * self._free_when_swept)):
            return 0
        deleted, self._was_full = 0, False
        with suppress(DamagedStoreError):  # the routine clean-up reports it
            deleted = cleanup.clean_up_unused(self._files)
        self._free_when_swept = shutil.disk_usage(self._root).free
        return deleted

    def sweep_all(self) -> int:
        """For a full disk: deletes all that the latest manifest does not need."""
        if not self._root:
            return 0
        self._was_full = True
        cleanup.remove_drafts(self._root, _LIVE_DRAFT_SECONDS)
        cleanup.remove_unpublished(self._files)
        with suppress(DamagedStoreError):
            return cleanup.clean_up(self._files, grace_seconds=0)
        return 0

    def keep_reserve(self, manifest: Manifest, most_bytes: float = math.inf) -> None:
        """Freeing space takes space: the new files and a manifest come before the old ones go."""
        if not self._root:
            return
        disk, held = shutil.disk_usage(self._root), self.reserved_bytes
        if disk.free >= _LOW_BYTES:
            if held:
                self.release_reserve()
            return
        needed = _PUBLISHING_BYTES + max((each.size for each in manifest.segments), default=0)
        wanted = int(min(needed, most_bytes, _MOST_OF_DISK * disk.total, (disk.free + held) / 2))
        if held < 3 / 4 * wanted:
            with suppress(OSError), (self._root / RESERVE).open("ab") as file:
                for start in range(held, wanted, _BLOCK):
                    file.write(os.urandom(min(_BLOCK, wanted - start)))  # zeros may take no room

    def release_reserve(self) -> None:
        if self._root:
            self._files.delete([RESERVE])
