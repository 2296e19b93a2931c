"""Reads the log and adds to it. A writer adds a file of its own, and waits for no one."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import chain
from operator import attrgetter

import msgspec

from turnscope_analysis.decisions import entry
from turnscope_analysis.decisions.entry import Decision, LogFile
from turnscope_analysis.store import sealed
from turnscope_analysis.store.damaged import Reject, set_aside
from turnscope_analysis.store.faults import Fault
from turnscope_core.errors import TurnscopeError
from turnscope_core.times import utc_now
from turnscope_ingest.storage import Entry, Files, layout
from turnscope_ingest.storage.files import explained

# Equal for as long as the log is unchanged.
Version = tuple[Entry, ...]

_MOST_FILES = 16  # then they become one, so that a read costs a few requests however long the log
_PARALLEL_READS = 8
_ERASURES, _ORDER = attrgetter("erasures"), attrgetter("sequence", "at", "id")


def log_version(files: Files) -> Version:
    """One request to a bucket.

    A merge cannot hide entries from it. A bucket is listed in order, and the merged file sorts
    behind those that it replaces. A folder has no order, so it is listed until nothing changes.
    """
    listed = files.scan(entry.FOLDER)
    while "://" not in files.location:
        earlier, listed = listed, files.scan(entry.FOLDER)
        if listed == earlier:
            break
    return tuple(each for each in listed if entry.NAME.fullmatch(each.name))


class DecisionLog:
    """Keep one to follow a log: it reads each file once. It is empty until `refresh`."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.version: Version = ()
        self.entries: list[Decision] = []  # oldest first, each once
        self._read: dict[Entry, LogFile] = {}

    @classmethod
    def read(cls, files: Files) -> "DecisionLog":
        log = cls(files)
        log.refresh()
        return log

    @property
    def parts(self) -> list[LogFile]:
        return list(self._read.values())

    @property
    def faults(self) -> list[Fault]:
        return [part.fault for part in self.parts if part.fault]

    def refresh(self) -> bool:
        """Take in all that has been recorded by now, and return whether the log has changed."""
        with explained(self.files, "read"):
            version = log_version(self.files)
            if version == self.version:
                return False
            while True:
                try:
                    self._read = self._parts_of(version)
                    break
                except FileNotFoundError:  # it has been merged into a newer file
                    earlier, version = version, log_version(self.files)
                    if version == earlier:
                        raise
        copies = sorted(chain.from_iterable(part.entries for part in self.parts), key=_ERASURES)
        by_id = {each.id: each for each in copies}
        self.entries = sorted(by_id.values(), key=_ORDER)
        self.version = version
        return True

    def append(
        self,
        topic: str,
        action: str,
        target: str,
        *,
        by: str,
        text: str | None = None,
        until: datetime | None = None,
        facts: object = None,
    ) -> Decision:
        """Durable on return."""
        self.refresh()
        decision = Decision(
            id=os.urandom(8).hex(),
            sequence=self.entries[-1].sequence + 1 if self.entries else 1,
            at=utc_now(),
            by=by,
            topic=topic,
            action=action,
            target=target,
            text=text,
            until=until,
            facts=msgspec.Raw(msgspec.json.encode(facts)),
        )
        with explained(self.files, "write to"):
            self.files.write(*entry.encode([sealed.encode(decision)]))
        if len(self.version) >= _MOST_FILES:
            with suppress(OSError, TurnscopeError):  # the next writer tries again
                self._merge()
        return decision

    @contextmanager
    def rewriting(self, timeout: float) -> Iterator[None]:
        """Hold it to replace files, or a merge could bring back what `forget` has just erased."""
        from turnscope_analysis.store.lock import LOCKS, maintainer_lock  # no reader needs it

        with maintainer_lock(self.files, timeout, f"{LOCKS}/{entry.FOLDER}"):
            self.refresh()
            yield

    def replace(self, parts: Sequence[LogFile], lines: Sequence[bytes]) -> None:
        """The new file is durable before the old ones go, so a crash can only repeat entries."""
        if lines:
            self.files.write(*entry.encode(lines, after=[each.name for each in self.version]))
        self.files.delete([part.name for part in parts])

    def set_damage_aside(self, part: LogFile) -> None:
        """Copy the lines that cannot be read to `damaged/`, before the file is replaced."""
        sound = set(part.lines)
        rest = [line for line in self.files.read(part.name).splitlines() if line not in sound]
        reason = "these decisions could not be read"
        set_aside(self.files, Reject(part.name.replace("/", "-"), b"\n".join(rest), reason))

    def damaged_names(self) -> list[str]:
        """The files, in the log or set aside, with lines that nothing can search."""
        aside = (each.name for each in self.files.scan(layout.DAMAGED))
        ours = [name for name in aside if name.endswith(".jsonl")]
        return [fault.name for fault in self.faults] + ours

    def _merge(self) -> None:
        with self.rewriting(timeout=0):
            sound = [part for part in self.parts if not part.fault]  # `repair` sees to the others
            if len(sound) > 1:
                self.replace(sound, list(lines_by_id(sound).values()))

    def _parts_of(self, version: Version) -> dict[Entry, LogFile]:
        def part(file: Entry) -> LogFile:
            return self._read.get(file) or entry.decode(file.name, self.files.read(file.name))

        if self.files.root:
            return {file: part(file) for file in version}
        with ThreadPoolExecutor(_PARALLEL_READS) as pool:
            return dict(zip(version, pool.map(part, version), strict=True))


def lines_by_id(parts: Sequence[LogFile]) -> dict[str, bytes]:
    pairs = (pair for part in parts for pair in zip(part.entries, part.lines, strict=True))
    return {each.id: line for each, line in sorted(pairs, key=lambda pair: pair[0].erasures)}
