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


def current_manifest(files: Files) -> Manifest:
    """The latest manifest. Raises DamagedStoreError if a later one existed."""
    while True:
        # In this order, since a receipt is written after its manifest.
        published = max(list_receipts(files), default=0)
        manifest = latest_manifest(files)
        if published and published == manifest.number:
            return manifest
        lost = published if published > manifest.number else _lost_number(files, manifest)
        if not lost:
            return manifest
        if max(list_manifests(files), default=0) == manifest.number:  # else a maintainer is at work
            problem = "is missing, so the tables would be incomplete or out of date"
            raise damage_error(files.location, [Fault(manifest_file(lost), problem)])


def _lost_number(files: Files, manifest: Manifest) -> int | None:
    """Judged by the table files, for a store without a receipt, such as one of release 0.1.0."""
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
    is_lost = any(stranded.forgets_more(files, manifest, name) for name in lists)
    return highest if is_lost or stranded.stranded(files, manifest, {*later} - {*lists}) else None
