"""Notices that the newest manifest is gone, which would otherwise look like an earlier store."""

from turnscope_analysis.store import inventory
from turnscope_analysis.store.faults import Fault, damage_error
from turnscope_analysis.store.manifest import (
    Manifest,
    latest_manifest,
    list_manifests,
    list_receipts,
    manifest_file,
)
from turnscope_ingest.storage import Files


def current_manifest(files: Files, *, is_thorough: bool = False) -> Manifest:
    """The latest manifest. Raises DamagedStoreError if a later one existed.

    A thorough look does not rely on the receipt, which may have been restored with the manifest.
    """
    while True:
        # In this order, since a receipt is written after its manifest.
        published = max(list_receipts(files), default=0)
        manifest = latest_manifest(files)
        has_receipt = 0 < published == manifest.number
        if has_receipt and not is_thorough:
            return manifest
        is_behind = published > manifest.number
        lost = published if is_behind else _lost_number(files, manifest, has_receipt)
        if not lost:
            return manifest
        if max(list_manifests(files), default=0) == manifest.number:  # else a maintainer is at work
            problem = "is missing, so the tables would be incomplete or out of date"
            raise damage_error(files.location, [Fault(manifest_file(lost), problem)])


def _lost_number(files: Files, manifest: Manifest, has_receipt: bool) -> int | None:
    """Judged by the table files, which are all that a store of release 0.1.0 has to go by."""
    names = inventory.table_files(files, (*inventory.KEY_TABLES, "forgotten"))
    later = [name for name in names if inventory.number_of(name) > manifest.number]
    if not later:
        return None
    # Whoever wrote a file had read the manifest before its own.
    highest = max(map(inventory.number_of, later))
    if highest > manifest.number + 1:
        return highest

    from turnscope_analysis.store import stranded  # a plain read loads no Arrow

    lists = [name for name in later if inventory.folder_of(name) == "forgotten"]
    # An interrupted `forget` leaves such a list too, and a receipt speaks for that.
    is_lost = not has_receipt and any(stranded.forgets_more(files, manifest, n) for n in lists)
    return highest if is_lost or stranded.stranded(files, manifest, {*later} - {*lists}) else None
