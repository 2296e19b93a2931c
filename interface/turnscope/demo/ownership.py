"""Lets the demo replace a store that holds only what it wrote, and nothing else."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from turnscope_analysis.pipeline import open_snapshot
from turnscope_analysis.store import damaged_files
from turnscope_core.errors import TurnscopeError
from turnscope_core.settings import Settings
from turnscope_core.text import counted
from turnscope_ingest.storage import layout

RECEIPT = "turnscope-demo.json"  # the traces and the top-level names that the demo wrote
_DRAFT = ".turnscope-demo-draft-"
_ELSEWHERE = "Nothing was changed. Name a new or empty folder with --store."


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Gives an empty store to fill, which takes the old one's place only when it is complete."""
    try:
        _require_replaceable(folder)
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        # Inside the folder, which may be a mount point or the only place that can be written.
        draft = Path(tempfile.mkdtemp(prefix=_DRAFT, dir=folder))
        try:
            yield draft
            receipt = {"names": _names(draft), "trace_ids": sorted(_trace_ids(draft))}
            (draft / RECEIPT).write_text(json.dumps(receipt), encoding="utf-8")
            _swap(draft, folder, _require_replaceable(folder))  # again, since filling takes a while
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            if is_new and not any(folder.iterdir()):
                folder.rmdir()
    except OSError as error:
        raise TurnscopeError(
            f"Cannot make the demo's store in {folder}: {error.strerror or error}. "
            "Name another folder with --store."
        ) from None


def _require_replaceable(folder: Path) -> set[str]:
    """The names in the folder that belong to an earlier demo."""
    if folder.is_file():
        raise TurnscopeError(f"{folder} is a file, and a store is a folder. {_ELSEWHERE}")
    if not folder.exists() or not _names(folder):
        return set()
    try:
        receipt = json.loads((folder / RECEIPT).read_bytes())
        names, trace_ids = set(receipt["names"]), set(receipt["trace_ids"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        what = "is a store" if (folder / layout.MARKER).exists() else "holds files"
        raise TurnscopeError(f"{folder} {what} that the demo did not make. {_ELSEWHERE}") from None
    try:
        added = _trace_ids(folder) - trace_ids
    except (TurnscopeError, duckdb.Error):
        raise TurnscopeError(
            f"The demo's old store in {folder} cannot be read, so it may hold other data by now. "
            "Delete the folder, or name another with --store."
        ) from None
    if added:
        raise TurnscopeError(
            f"{folder} holds {counted(len(added), 'trace')} added since the demo made it. "
            f"{_ELSEWHERE}"
        )
    if damaged_files(folder):
        raise TurnscopeError(
            f"{folder} holds damaged files, which may not be the demo's. {_ELSEWHERE}"
        )
    return names


def _swap(draft: Path, folder: Path, old_names: set[str]) -> None:
    """Files that the user has put beside the old store stay."""
    new_names = _names(draft)
    trash = Path(tempfile.mkdtemp(dir=draft))
    for name in (old_names | set(new_names)) & set(_names(folder)):
        (folder / name).rename(trash / name)
    # The marker comes last, so that no reader takes half of it for a store.
    for name in sorted(new_names, key=lambda name: name == layout.MARKER):
        (draft / name).rename(folder / name)


def _names(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith(_DRAFT))


def _trace_ids(store: Path) -> set[str]:
    with open_snapshot(store, Settings()) as snapshot:
        query = "select trace_id from spans union select trace_id from turns"
        return {trace_id for (trace_id,) in snapshot.execute(query).fetchall()}
