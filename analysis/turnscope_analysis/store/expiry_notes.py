"""Notes how far retention has got, beside the expired files that wait for clean-up.

If only the table files survive an accident, nothing else tells those files from live ones. No
manifest lists a note, so clean-up deletes it together with them.
"""

from contextlib import suppress
from datetime import date

import msgspec

from turnscope_analysis.store import inventory
from turnscope_analysis.store.manifest import Kind, Manifest
from turnscope_ingest.storage import Files, layout


def write(files: Files, changed: Manifest) -> None:
    """Call it before `changed`, in which segments have expired, is published."""
    name = f"{layout.TABLES}/{inventory.EXPIRY_NOTES}/{changed.new_id()}.json"
    with suppress(OSError):  # a full disk must not stop what frees it
        files.write(name, msgspec.json.encode(changed.expired_through))


def applied(files: Files, manifest: Manifest) -> Manifest:
    """With the retention that the newest readable note records, if that came after `manifest`."""
    for name in sorted(inventory.table_files(files, [inventory.EXPIRY_NOTES]), reverse=True):
        if (number := inventory.number_of(name)) > manifest.number:
            with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeError):
                through = msgspec.json.decode(files.read(name), type=dict[Kind, date])
                return msgspec.structs.replace(manifest, expired_through=through, expired_in=number)
    return manifest
