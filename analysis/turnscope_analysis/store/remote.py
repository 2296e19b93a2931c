"""Lets DuckDB read the table files of an object store, with no extension to download."""

import io
import zlib
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from fsspec import AbstractFileSystem

from turnscope_analysis.store.directory import REMOTE_PROTOCOL, RangedFile
from turnscope_analysis.store.integrity import Expected, listed_files
from turnscope_analysis.store.manifest import Manifest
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
        self._read_small = lru_cache(_CACHED_FILES)(self._read_verified)
        self._listed: tuple[Manifest | None, dict[str, Expected]] = None, {}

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
        return self._expected(name).size or len(self._read_small(name))

    def _expected(self, name: str) -> Expected:
        manifest = self._manifest()
        if self._listed[0] is not manifest:
            readable = (f for f in listed_files(manifest) if f.name != manifest.forgotten_file)
            self._listed = manifest, {f.name: f for f in readable if f.name.endswith(".parquet")}
        if name not in self._listed[1]:
            raise FileNotFoundError(name)
        return self._listed[1][name]

    def _read_verified(self, name: str) -> bytes:
        data = self._files.read(name)
        if self._expected(name).checksum not in (None, zlib.crc32(data)):
            raise OSError(f"{name} has the wrong checksum")
        return data
