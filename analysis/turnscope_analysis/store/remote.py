"""Lets DuckDB read the table files of an object store, with no extension to download."""

import io
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from fsspec import AbstractFileSystem

from turnscope_analysis.store.directory import REMOTE_PROTOCOL, RangedFile
from turnscope_analysis.store.manifest import Manifest, table_file
from turnscope_ingest.storage import Files

# A request costs more than this many bytes do, so smaller files are fetched whole.
_SMALL_BYTES = 256 << 10
_CACHED_FILES = 256
_NEVER_CHANGED = datetime(2000, 1, 1, tzinfo=UTC)


class ReadOnlyObjects(AbstractFileSystem):  # type: ignore[misc]
    """Shows the files of the current manifest and no others. It cannot write."""

    protocol = REMOTE_PROTOCOL
    cachable = False

    def __init__(self, files: Files, manifest: Callable[[], Manifest]) -> None:
        super().__init__()
        self._files, self._manifest = files, manifest
        self._read_small = lru_cache(_CACHED_FILES)(files.read)
        self._sizes: tuple[Manifest | None, dict[str, int | None]] = None, {}

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        name = self._strip_protocol(path)
        return {"name": name, "size": self._size(name), "type": "file"}

    def modified(self, path: str) -> datetime:
        return _NEVER_CHANGED

    def _open(self, path: str, mode: str = "rb", **_: Any) -> io.IOBase:
        if mode != "rb":
            raise PermissionError("A snapshot is read-only.")
        size = self._size(path)
        if size <= _SMALL_BYTES:
            return io.BytesIO(self._read_small(path))
        return RangedFile(self._files, path, size)

    def _size(self, name: str) -> int:
        manifest = self._manifest()
        if self._sizes[0] is not manifest:
            sizes: dict[str, int | None] = {f.name: f.size for f in manifest.summaries.files}
            for segment in manifest.segments:
                sizes |= {table_file(t, segment.id): f.size for t, f in segment.tables.items()}
                if segment.dropped_file:
                    sizes[segment.dropped_file] = None
            self._sizes = manifest, sizes
        if name not in self._sizes[1]:
            raise FileNotFoundError(name)
        return self._sizes[1][name] or len(self._read_small(name))
