"""Finds a table file: in the store, or in the scratch folder of a reader that cannot write."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnscope_ingest.storage import Files

REMOTE_PROTOCOL = "turnscope"  # under which DuckDB reads the files of an object store


@dataclass(frozen=True)
class Directory:
    store: Files
    overlay: Files | None = None

    @property
    def writable(self) -> Files:
        return self.overlay or self.store

    def holder(self, name: str) -> Files:
        return self.overlay if self.overlay and self.overlay.exists(name) else self.store

    def local_path(self, name: str) -> Path | None:
        root = self.holder(name).root
        return root / name if root else None


class RangedFile(io.RawIOBase):
    """A seekable, read-only view of an object, so that Parquet readers fetch only what they use."""

    def __init__(self, files: Files, name: str, size: int) -> None:
        self._files, self._name, self._size, self._position = files, name, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._size)
        if end <= self._position:
            return 0
        data = self._files.read(self._name, self._position, end)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
