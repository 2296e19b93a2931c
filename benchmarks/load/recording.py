"""Requests kept in a file, so that drawing them takes no CPU from the server under test."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import msgspec

from benchmarks.load.traffic import busy_traffic
from benchmarks.plan import Plan, progress

_START = datetime(2026, 12, 1, 9, tzinfo=UTC).timestamp()


class Entry(msgspec.Struct):
    offset: int
    size: int
    spans: int
    turns: int
    passes: int
    ended_trace: str | None


@dataclass(frozen=True)
class Recording:
    path: Path
    entries: list[Entry]

    @property
    def spans(self) -> int:
        return sum(entry.spans for entry in self.entries)

    @property
    def turns_and_passes(self) -> tuple[int, int]:
        return sum(each.turns for each in self.entries), sum(each.passes for each in self.entries)

    def body(self, entry: Entry) -> bytes:
        with self.path.open("rb") as file:
            return os.pread(file.fileno(), entry.size, entry.offset)


def recording(plan: Plan, spans: int, *, content: bool = False, seed: int = 0) -> Recording:
    """Whole traces, of about so many spans in all."""
    path = cached_path(plan, f"{spans}-spans-{seed}{'-content' * content}")
    index = path.with_suffix(".json")
    if not index.exists():
        progress(f"Drawing {spans:,} spans")
        entries = []
        with path.open("wb") as file:
            for each in busy_traffic(spans, _START, seed=seed, content=content).requests():
                counts = each.spans, each.turns, each.passes
                entries.append(Entry(file.tell(), len(each.body), *counts, each.ended_trace))
                file.write(each.body)
        index.write_bytes(msgspec.json.encode(entries))
    return Recording(path, msgspec.json.decode(index.read_bytes(), type=list[Entry]))


def cached_path(plan: Plan, name: str) -> Path:
    """In a folder named after this package's source, so that a changed load is drawn again."""
    source = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
    folder = plan.cache / f"load-{sha256(source).hexdigest()[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name
