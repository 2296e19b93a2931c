"""What the steps of one repair share: the last known state of the store, and what they found."""

from contextlib import suppress

from turnscope_analysis.pipeline.maintainer import Maintainer
from turnscope_analysis.pipeline.repair.outcome import Repaired
from turnscope_analysis.store import expiry_notes, inventory
from turnscope_analysis.store.continuity import current_manifest
from turnscope_analysis.store.faults import DamagedStoreError, Fault
from turnscope_analysis.store.manifest import (
    Manifest,
    list_manifests,
    live_keys,
    read_manifest,
    read_receipt,
)
from turnscope_ingest.storage import Files


class Case:
    def __init__(self, maintainer: Maintainer, done: Repaired) -> None:
        self.maintainer, self.files, self.done = maintainer, maintainer.files, done
        self.is_dry = maintainer.overlay is not None
        self.sizes = inventory.table_files(self.files)
        self.faults: list[Fault] = []
        # The newest manifest that can be read, and whether it is the store's last.
        try:
            self.base, self.is_current = current_manifest(self.files, is_thorough=True), True
        except DamagedStoreError as error:
            self.base, self.is_current = _newest_readable(self.files), False
            self.faults += error.faults
        # The most that is known of the last one, which its receipt may improve on.
        self.last, self.has_totals = self.base, self.is_current
        self.expected = {k: live_keys(self.base.segments, k) for k in ("spans", "derived")}
        receipt = None if self.is_current else read_receipt(self.files)
        if receipt and receipt.manifest.number > self.base.number:
            self.last, self.has_totals = receipt.manifest, True
            self.expected = {"spans": receipt.spans, "derived": receipt.traces}
        if not self.has_totals:
            self.last = expiry_notes.applied(self.files, self.last)
        self.unsafe_through = 0  # replaced files up to this number may hold what was forgotten
        self.to_delete: list[str] = []

    def unlisted(self) -> list[str]:
        """Files for a manifest after the store's last were never part of it."""
        listed, last = self.base.file_names(), self.base.number
        names = [name for name in self.sizes if name not in listed]
        return [n for n in names if not self.is_current or inventory.number_of(n) <= last]


def _newest_readable(files: Files) -> Manifest:
    for number in sorted(list_manifests(files), reverse=True):
        with suppress(DamagedStoreError, FileNotFoundError):
            return read_manifest(files, number)
    return Manifest()
