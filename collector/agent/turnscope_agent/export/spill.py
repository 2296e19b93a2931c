"""Keeps spans on disk through an outage. Several processes may share the folder.

A file's name holds its size and its number of spans, so that neither a full folder nor a damaged
file needs reading to be counted. Two processes may send the same file; the store drops repeats.
"""

import os
import re
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from turnscope_agent.export.records import Record

_NAME = re.compile(r"(\d{20})-[0-9a-f]{8}-(\d+)spans-(\d+)bytes\.(spill|partial)")
_BLOCK_BYTES = 4096  # the least that a file takes on disk
_ABANDONED_NS = 3600 * 10**9


@dataclass
class Spilled:
    """The oldest files' spans, and how many more they held before they were damaged."""

    paths: list[Path]
    records: list[Record]
    unreadable_spans: int = 0


class Spill:
    def __init__(self, folder: Path, max_bytes: int) -> None:
        self.folder = folder
        self._max_bytes = max_bytes

    def write(self, records: Sequence[Record]) -> bool:
        """False when the folder is at its limit. Raises OSError when the disk refuses."""
        data = zlib.compress(msgspec.msgpack.encode(records), 1)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        sizes = [len(data), *(int(name[3]) for name in self._names())]
        if sum(max(size, _BLOCK_BYTES) for size in sizes) > self._max_bytes:
            return False
        stem = f"{time.time_ns():020}-{os.urandom(4).hex()}-{len(records)}spans-{len(data)}bytes"
        partial = self.folder / f"{stem}.partial"
        try:
            partial.touch(mode=0o600)  # spans may hold prompts
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.rename(partial.with_suffix(".spill"))
        finally:
            partial.unlink(missing_ok=True)
        return True

    def oldest(self, most_spans: int) -> Spilled | None:
        """As many whole files as fit in one batch. Raises OSError when the disk refuses."""
        found = Spilled([], [])
        for name in self._names():
            path = self.folder / name[0]
            if name[4] == "partial":
                if time.time_ns() - int(name[1]) > _ABANDONED_NS:
                    path.unlink(missing_ok=True)
                continue
            if found.records and len(found.records) + int(name[2]) > most_spans:
                break
            try:
                data = zlib.decompress(path.read_bytes())
                found.records += msgspec.msgpack.decode(data, type=list[Record])
            except FileNotFoundError:
                continue  # another process has sent it
            except (zlib.error, msgspec.DecodeError):
                found.unreadable_spans += int(name[2])
            found.paths.append(path)
        return found if found.paths else None

    def remove(self, spilled: Spilled) -> None:
        for path in spilled.paths:
            path.unlink(missing_ok=True)

    def _names(self) -> list[re.Match[str]]:
        with suppress(FileNotFoundError, NotADirectoryError):
            names = sorted(os.listdir(self.folder))  # noqa: PTH208 (no Path for each of thousands)
            return [match for name in names if (match := _NAME.fullmatch(name))]
        return []
