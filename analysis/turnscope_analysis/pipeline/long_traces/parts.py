"""A part of a split trace, and its row in the `traces` table."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from turnscope_analysis.store.manifest import Segment

Key = tuple[str, str]  # a trace id, and an id or a link within that trace
Interval = tuple[int, int]  # microseconds since 1970, as are all times here

_TIME, _TEXTS = pa.timestamp("us"), pa.list_(pa.string())
PARTS = pa.schema(
    [
        ("trace_id", pa.string()),
        ("turn_id", pa.string()),
        ("started_at", _TIME),
        ("ended_at", _TIME),
        ("turn_started_at", _TIME),
        ("links", _TEXTS),
        ("subjects", _TEXTS),
    ]
)
_NUMERIC = pa.schema(f.with_type(pa.int64()) if f.type == _TIME else f for f in PARTS)


@dataclass(frozen=True)
class Part:
    trace_id: str
    turn_id: str  # for a part with no turn, "span:" and the id of its top span
    started_at: int
    ended_at: int
    turn_started_at: int | None  # None if it has no turn
    links: frozenset[str]  # see `links`
    subjects: frozenset[str]  # whom its spans and its turn name, or inherit from above
    segment: Segment | None = field(default=None, compare=False)  # once it is stored

    @property
    def key(self) -> Key:
        return self.trace_id, self.turn_id

    @property
    def has_turn(self) -> bool:
        return self.turn_started_at is not None

    @cached_property
    def spans(self) -> list[Key]:
        return [(self.trace_id, span_id) for span_id in self.ids("span")]

    @cached_property
    def is_shared(self) -> bool:
        """Whether other parts hang under one of its spans, such as a worker's root."""
        return bool(self.ids("shared"))

    def ids(self, kind: str) -> list[str]:
        """What its links of one kind name."""
        prefix = f"{kind}:"
        return [link[len(prefix) :] for link in self.links if link.startswith(prefix)]


def as_rows(parts: Iterable[Part]) -> pa.Table:
    rows = [vars(p) | {"links": sorted(p.links), "subjects": sorted(p.subjects)} for p in parts]
    return pa.Table.from_pylist(rows, _NUMERIC).cast(PARTS)


def from_rows(rows: pa.Table, segment: Segment) -> Iterator[Part]:
    for batch in rows.select(PARTS.names).cast(_NUMERIC).to_batches(1000):
        for row in batch.to_pylist():
            sets = {name: frozenset(row[name]) for name in ("links", "subjects")}
            yield Part(**row | sets, segment=segment)


def span_keys(spans: pa.Table) -> list[Key]:
    return list(zip(spans["trace_id"].to_pylist(), spans["span_id"].to_pylist(), strict=True))


def microseconds(times: pa.ChunkedArray) -> list[int]:
    values: list[int] = times.cast(pa.int64()).to_pylist()
    return values
