"""Shows which manifests local readers still use, so that the others' files can go sooner.

A pin is a shared lock on the manifest's file. It needs no write access and dies with its process.
"""

import sys
from contextlib import ExitStack, suppress

from turnscope_analysis.store.continuity import current_manifest
from turnscope_analysis.store.manifest import Manifest, list_manifests, manifest_file
from turnscope_ingest.storage import Files

if sys.platform != "win32":
    import fcntl

_ATTEMPTS = 5


def can_see_readers(files: Files) -> bool:
    return files.root is not None and sys.platform != "win32"


def pin_latest(files: Files, resources: ExitStack) -> Manifest:
    """The latest manifest, pinned until `resources` is closed."""
    for _ in range(_ATTEMPTS):
        manifest = current_manifest(files)
        if not (files.root and manifest.number and can_see_readers(files)):
            break
        name = manifest_file(manifest.number)
        with suppress(OSError):  # it was pruned, or this file system has no locks
            fcntl.flock(resources.enter_context((files.root / name).open("rb")), fcntl.LOCK_SH)
        # Pinned while still the latest, so whoever replaces it will see the pin.
        if not files.exists(manifest_file(manifest.number + 1)) and files.exists(name):
            break
    return manifest


def may_have_readers(files: Files, before: int) -> bool:
    """Whether a manifest with a lower number than `before` may be in use."""
    return not can_see_readers(files) or (oldest_in_use(files) or before) < before


def oldest_in_use(files: Files) -> int | None:
    """The lowest manifest that is pinned, or else the latest. None where pins cannot be seen."""
    if not (files.root and can_see_readers(files)):
        return None
    manifests = list_manifests(files)
    for number, entry in sorted(manifests.items())[:-1]:
        with suppress(FileNotFoundError), (files.root / entry.name).open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                return number
    return max(manifests, default=None)
