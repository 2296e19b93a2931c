"""Checks a store's files: quickly after `maintain`, and in full for `doctor` and `repair`."""

import math
import zlib
from contextlib import ExitStack
from typing import TYPE_CHECKING

from turnscope_analysis.decisions import DecisionLog
from turnscope_analysis.pipeline import full_disk
from turnscope_analysis.store import cleanup, integrity, inventory
from turnscope_analysis.store.continuity import current_manifest
from turnscope_analysis.store.faults import Fault, damage_error
from turnscope_analysis.store.manifest import Manifest, Segment, list_manifests
from turnscope_analysis.store.pins import pin_latest
from turnscope_ingest.storage import Files, layout

if TYPE_CHECKING:
    from turnscope_analysis.pipeline.maintainer import Maintainer

# Besides comparing every size, `maintain` reads this much of the newest files.
_FOLDER_BYTES, _BUCKET_BYTES = 128 << 20, 2 << 20


def require_sound(maintainer: "Maintainer") -> None:
    """Call it in a session. It also records the checksums that files of release 0.1.0 lack."""
    files = maintainer.files
    most_bytes = _FOLDER_BYTES if files.root else _BUCKET_BYTES
    _record_checksums(maintainer, most_bytes)
    faults = table_faults(files, maintainer.manifest, most_bytes)
    if faults := faults + other_faults(files, maintainer.manifest):
        raise damage_error(files.location, faults)


def all_faults(files: Files, most_bytes: float = math.inf) -> list[Fault]:
    """Raises DamagedStoreError if there is no manifest to check the files against."""
    current_manifest(files, is_thorough=True)
    while True:
        with ExitStack() as resources:
            manifest = pin_latest(files, resources)
            faults = table_faults(files, manifest, most_bytes)
            is_missing = any(fault.problem == integrity.MISSING for fault in faults)
            if not is_missing or manifest.number in list_manifests(files):  # else it expired
                return faults + other_faults(files, manifest)


def table_faults(files: Files, manifest: Manifest, most_bytes: float = math.inf) -> list[Fault]:
    """The listed files that are missing or damaged, and the unlisted ones that are needed."""
    listed = integrity.listed_files(manifest)
    folders = {*inventory.KEY_TABLES, *(inventory.folder_of(file.name) for file in listed)}
    sizes, names = inventory.table_files(files, folders), manifest.file_names()
    unlisted = [n for n in sizes if n not in names and inventory.number_of(n) <= manifest.number]
    faults = integrity.check(files, listed, sizes, most_bytes)
    needed = cleanup.only_copies(files, manifest, unlisted, sizes)
    # If a maintainer has published meanwhile, the rows may have left the inbox unseen.
    is_settled = not needed or max(list_manifests(files)) == manifest.number
    return faults + needed if is_settled else faults


def other_faults(files: Files, manifest: Manifest) -> list[Fault]:
    """Of the fingerprint key, the price list and the log of decisions."""
    return key_and_price_faults(files, manifest) + DecisionLog.read(files).faults


def key_and_price_faults(files: Files, manifest: Manifest) -> list[Fault]:
    faults = []
    key = files.read(layout.FINGERPRINT_KEY) if files.exists(layout.FINGERPRINT_KEY) else None
    if key is None and manifest.key_checksum is not None:
        faults.append(Fault(layout.FINGERPRINT_KEY, integrity.MISSING))
    elif key is not None and (
        len(key) != layout.KEY_BYTES or manifest.key_checksum not in (None, zlib.crc32(key))
    ):
        faults.append(Fault(layout.FINGERPRINT_KEY, "is not the key that the store was using"))
    try:
        layout.price_list(files)
    except layout.DamagedPriceListError:
        faults.append(Fault(layout.PRICE_LIST, "is damaged"))
    return faults


def _record_checksums(maintainer: "Maintainer", most_bytes: float) -> None:
    files = maintainer.files
    checked: dict[tuple[str, str | None], Segment] = {}
    for segment in integrity.newest_first(maintainer.manifest):
        if segment.index_checksum is None and most_bytes > 0:
            most_bytes -= segment.size
            if not integrity.check(files, integrity.files_of(segment)):
                checked[segment.id, segment.dropped_id] = integrity.with_checksums(files, segment)

    def change(manifest: Manifest) -> Manifest:
        segments = (checked.get((each.id, each.dropped_id), each) for each in manifest.segments)
        return manifest.replacing(manifest.segments, segments)

    if checked:
        full_disk.fits(lambda: maintainer.commit(change, is_merge=True))
