"""Deletes the manifests that no reader should still hold, then the files that only they named."""

import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from turnscope_analysis.catalog import DERIVED_TABLES
from turnscope_analysis.store import summaries
from turnscope_analysis.store.manifest import (
    BASES,
    PRUNED_MARKER,
    list_manifests,
    manifest_file,
    read_manifest,
)
from turnscope_ingest.storage import Files, layout
from turnscope_ingest.storage.local import DRAFTS

_FOLDERS = (
    "spans",
    "traces",
    *DERIVED_TABLES,
    "index",
    "dropped",
    "forgotten",
    summaries.FOLDER,
    BASES,
)
_TABLE_FILE = re.compile(r".*/(\d{12})-[0-9a-f]{12}\.(?:parquet|keys|json)")
# Listing every table file is the expensive part, so routine clean-up lets some garbage gather.
_ROUTINE_SLACK = 1.25
_ABANDONED_SECONDS = 3600


def is_due(files: Files, grace_seconds: float) -> bool:
    # A manifest stopped being the latest when the next one was written.
    successors = [entry.modified for _, entry in sorted(list_manifests(files).items())][1:]
    return bool(successors) and time.time() - successors[0] >= grace_seconds * _ROUTINE_SLACK


def clean_up(files: Files, grace_seconds: float) -> int:
    """Returns the number of table files deleted."""
    if files.root:
        remove_drafts(files.root, _ABANDONED_SECONDS)
    manifests = list_manifests(files)
    cutoff = time.time() - grace_seconds
    aged = [n for n, entry in manifests.items() if not grace_seconds or entry.modified <= cutoff]
    if not aged:
        return 0
    oldest_kept = max(aged)
    try:
        kept = {
            n for k in {oldest_kept, max(manifests)} for n in read_manifest(files, k).file_names()
        }
    except FileNotFoundError:
        return 0  # a rival is cleaning up, and is further ahead
    if pruned := [manifest_file(number) for number in manifests if number < oldest_kept]:
        if not files.exists(PRUNED_MARKER):
            files.write(PRUNED_MARKER, b"")
        files.delete(pruned)
    # A file can enter the tables only with the manifest whose number it bears. So one with a
    # number up to `oldest_kept` that is not in that manifest is in no later one, now or ever,
    # whether it was replaced or a maintainer that crashed or stalled left it.
    garbage = [
        entry.name
        for folder in _FOLDERS
        for entry in files.scan(f"{layout.TABLES}/{folder}")
        if (match := _TABLE_FILE.fullmatch(entry.name))
        and int(match[1]) <= oldest_kept
        and entry.name not in kept
    ]
    files.delete(garbage)
    return len(garbage)


def remove_drafts(root: Path, older_than_seconds: float) -> None:
    """Half-written files of killed processes. No one was told that these were stored."""
    for draft in (root / DRAFTS).glob("*"):
        with suppress(FileNotFoundError):
            if time.time() - draft.stat().st_mtime >= older_than_seconds:
                shutil.rmtree(draft) if draft.is_dir() else draft.unlink()
