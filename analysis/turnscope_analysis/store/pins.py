"""Lets `forget` see that a local reader still uses an older manifest, and so delete sooner.

A pin is a shared lock on the manifest's file. It needs no write access and dies with its process.
"""

import sys
from contextlib import ExitStack, suppress

from turnscope_analysis.store.manifest import (
    Manifest,
    latest_manifest,
    list_manifests,
    manifest_file,
)
from turnscope_ingest.storage import Files

if sys.platform != "win32":
    import fcntl

_ATTEMPTS = 5


def can_see_readers(files: Files) -> bool:
    return files.root is not None and sys.platform != "win32"


def pin_latest(files: Files, resources: ExitStack) -> Manifest:
    """The latest manifest, pinned until `resources` is closed."""
    for _ in range(_ATTEMPTS):
        manifest = latest_manifest(files)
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
    if not (files.root and can_see_readers(files)):
        return True
    for number, entry in list_manifests(files).items():
        if number < before:
            with suppress(FileNotFoundError), (files.root / entry.name).open("rb") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except OSError:
                    return True
    return False
