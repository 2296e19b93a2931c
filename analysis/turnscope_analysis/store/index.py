"""The trace index: for each segment, the sorted 64-bit hashes of its trace ids.

A segment of split traces also has a key for each link, such as a span's id, within its trace.
A match only says where to look. The rows are then chosen by their full ids.
"""

import mmap
import zlib
from collections.abc import Iterable
from functools import cached_property
from hashlib import blake2b
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from turnscope_analysis.store.directory import Directory
from turnscope_analysis.store.manifest import Segment

Keys = NDArray[np.uint64]
_KEY = np.dtype("<u8")
_SIEVE_BITS = 20
_SMALL_BYTES, _MOST_SMALL = 16 << 10, 1024  # the key files that are kept in memory


def trace_keys(trace_ids: Iterable[str]) -> Keys:
    digests = b"".join(blake2b(id_.encode(), digest_size=8).digest() for id_ in trace_ids)
    return np.sort(np.frombuffer(digests, _KEY))


def index_keys(trace_ids: Iterable[str], links: list[Keys]) -> Keys:
    """A segment's index. Only one of split traces has `links`."""
    keys = trace_keys(trace_ids)
    return np.unique(np.concatenate([keys, *links])) if links else keys


def link_key(trace_id: str, link: str) -> str:
    return f"{trace_id}/{link}"


class _Wanted:
    """Some traces' keys, ready to be looked for in one segment after another."""

    def __init__(self, trace_ids: Iterable[str]) -> None:
        self.keys = trace_keys(trace_ids)

    def is_any_in(self, keys: Keys) -> bool:
        # A binary search costs as much as sieving ten keys, and a full batch has 15,000 traces.
        if 10 * len(self.keys) > len(keys):
            return _is_any_shared(keys[self._sieve.take(_sieve_places(keys))], self.keys)
        return _is_any_shared(self.keys, keys)

    @cached_property
    def _sieve(self) -> NDArray[np.bool_]:
        sieve = np.zeros(1 << _SIEVE_BITS, bool)
        sieve[_sieve_places(self.keys)] = True
        return sieve


def _sieve_places(keys: Keys) -> NDArray[np.int64]:
    return (keys >> np.uint64(64 - _SIEVE_BITS)).view(np.int64)


def _is_any_shared(few: Keys, many: Keys) -> bool:
    return bool((many.take(many.searchsorted(few), mode="clip") == few).any())


class TraceIndex:
    """Maps the large key files rather than loading them, so memory does not grow with the store."""

    def __init__(self, directory: Directory, cache: Path) -> None:
        self._directory, self._cache = directory, cache
        self._verified: set[str] = set()
        self._small: dict[str, Keys] = {}

    def holding(self, segments: list[Segment], trace_ids: Iterable[str]) -> list[Segment]:
        wanted = _Wanted(trace_ids)
        return [each for each in segments if len(wanted.keys) and self._holds(each, wanted)]

    def held(self, segment: Segment, trace_ids: Iterable[str]) -> list[str]:
        return [id_ for id_ in trace_ids if self._holds(segment, _Wanted([id_]))]

    def keep_only(self, segments: Iterable[Segment]) -> None:
        live = {segment.id for segment in segments}
        self._verified &= live
        self._small = {id_: keys for id_, keys in self._small.items() if id_ in live}
        for copy in self._cache.glob("*.keys"):
            if copy.stem not in live:
                copy.unlink()

    def _holds(self, segment: Segment, wanted: _Wanted) -> bool:
        try:
            keys = self._keys(segment)
        except (FileNotFoundError, ValueError):
            return True  # without its index, a segment has to be read
        is_counted = segment.kind == "derived" and not segment.is_split
        if (written := segment.keys if is_counted else segment.index_keys) and written != len(keys):
            return True
        if segment.id not in self._verified:
            if segment.index_checksum not in (None, zlib.crc32(keys.data)):
                return True
            self._verified.add(segment.id)
        return wanted.is_any_in(keys)

    def _keys(self, segment: Segment) -> Keys:
        if segment.id in self._small:
            return self._small[segment.id]
        with self._path(segment).open("rb", buffering=0) as file:
            keys = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), _KEY)
        # Opening a file costs more than searching it, and a quiet year has hundreds of small ones.
        is_sound = segment.id in self._verified
        if is_sound and keys.nbytes <= _SMALL_BYTES and len(self._small) < _MOST_SMALL:
            self._small[segment.id] = keys.copy()
        return keys

    def _path(self, segment: Segment) -> Path:
        if path := self._directory.local_path(segment.index_file):
            return path
        copy = self._cache / f"{segment.id}.keys"
        if not copy.exists():
            draft = copy.with_suffix(".draft")  # a full disk must not leave a part of it
            draft.write_bytes(self._directory.store.read(segment.index_file))
            draft.replace(copy)
        return copy
