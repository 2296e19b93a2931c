"""How the parts of a split trace find each other. The trace index has a key for every link.

| A part's link | It has |
|---|---|
| `span:ID` | That span. |
| `shared:ID` | That span, and other parts hang under it. |
| `needs:ID` | A span whose parent or host is that span, which is elsewhere or missing. |
| `above:ID` | A shared span with that parent. |
| `turn:ID` | A span that states that turn id. |
| `fragment:ID` | An unfinished subtree of a turn, under that missing parent. |
| `host:ID` | A span of the connector with that host. |
| `under:ID` | A finished subtree under that missing span. The id is empty if none is missing. |
| `open` | An open turn or a fragment, which the models join to what is near in time. |
| `loose` | A finished subtree that an earlier open turn may yet take in. |
| `has:FACT`, `doubts:FACT` | Evidence for a fact about the whole trace, or rows that rest on it. |
| `incomplete` | A turn that was too large, so that some of its spans were set aside. |
| `frozen` | Rows that must not be derived again, since spans had expired before the split. |
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from turnscope_analysis.pipeline.long_traces.parts import Interval, Key, Part, microseconds

RUNNING_FOR = 15 * 60 * 10**6  # as the macro `running_for`
# Whether the trace has the connector's turns, turns side by side, and turns with calls.
TURN_FACTS = ("own", "siblings", "calls")


class Span(NamedTuple):
    """What places a span in its trace."""

    trace_id: str
    span_id: str
    parent_span_id: str | None
    role: str | None
    dialect: str | None
    may_be_call: bool | None
    turn_id: str | None
    host_span_id: str | None
    turn_host_span_id: str | None
    scope_name: str | None
    name: str | None
    model: str | None
    input_tokens: int | None
    user_id: str | None
    session_id: str | None
    labels: str | None
    duration_ms: float | None
    started_at: int

    @property
    def key(self) -> Key:
        return self.trace_id, self.span_id

    @property
    def ended_at(self) -> int:
        return self.started_at + int(min(self.duration_ms or 0, 1e13) * 1000)

    @property
    def is_plain(self) -> bool:
        """Whether it is only the app's own."""
        return not (self.role or self.may_be_call)

    @property
    def hosts(self) -> list[str]:
        return [host for host in (self.host_span_id, self.turn_host_span_id) if host]

    @property
    def needs(self) -> list[str]:
        return [self.parent_span_id, *self.hosts] if self.parent_span_id else self.hosts

    @property
    def interval(self) -> Interval:
        """The time in which it can change another turn."""
        return self.started_at, self.started_at if self.is_plain else self.ended_at

    @property
    def usage_facts(self) -> list[str]:
        """A span with no usage is judged by whether others like it have any."""
        if not (self.may_be_call or (self.role == "model" and self.dialect == "openinference")):
            return []
        return [f"usage/{self.scope_name}/{like}" for like in (self.name, self.model, "")]


def as_records(spans: pa.Table) -> list[Span]:
    columns = [_values(spans[name]) for name in Span._fields[:-1]]
    return list(map(Span, *columns, microseconds(spans["started_at"])))


def most_holders(link: str) -> int | None:
    """How many of the parts with this link are enough. None is all of them."""
    if link == "has:own" or link.startswith("under:"):
        return 2  # the models ask whether there is more than one
    return 1 if link.startswith(("has:", "span:")) else None


def ties_of(span: Span) -> Iterator[str]:
    """The links of the parts that this new span may join, besides those that wait for it."""
    yield f"span:{span.span_id}"
    yield from (f"span:{other}" for other in span.needs)
    yield from (f"fragment:{host}" for host in span.hosts)
    if span.turn_id:
        yield f"turn:{span.turn_id}"
    if span.parent_span_id and not span.is_plain and span.role not in ("run", "turn"):
        yield f"fragment:{span.parent_span_id}"
        if span.dialect != "turnscope":
            yield f"host:{span.parent_span_id}"


def context_of(spans: Iterable[Span], parts: Iterable[Part]) -> set[Key]:
    """The links of the parts without which the models would read these differently."""
    wanted: set[Key] = set()
    trace_ids = set()
    for span in spans:
        trace_ids.add(span.trace_id)
        wanted.add((span.trace_id, f"under:{span.parent_span_id or ''}"))
        wanted.update((span.trace_id, f"has:{fact}") for fact in span.usage_facts)
    for part in parts:
        trace_ids.add(part.trace_id)
        links = [f"{kind}:{id_}" for id_ in part.ids("needs") for kind in ("span", "under")]
        links += [f"has:{fact}" for fact in part.ids("doubts")]
        wanted.update((part.trace_id, link) for link in links)
    everywhere = ["under:", *(f"has:{fact}" for fact in TURN_FACTS)]
    return wanted | {(trace_id, link) for trace_id in trace_ids for link in everywhere}


def _values(column: pa.ChunkedArray) -> list[object]:
    values: list[object] = (
        [None] * len(column) if column.null_count == len(column) else column.to_pylist()
    )
    return values
