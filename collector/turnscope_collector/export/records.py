"""A finished span as plain values, which every destination and the spill can encode."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from opentelemetry.sdk.trace import ReadableSpan

_INT64 = range(-(2**63), 2**63)


class Event(msgspec.Struct):
    name: str
    time_unix_nano: int
    attributes: dict[str, Any]


class Link(msgspec.Struct):
    trace_id: str
    span_id: str
    attributes: dict[str, Any]


class Record(msgspec.Struct):
    trace_id: str
    span_id: str
    parent_span_id: str | None
    name: str
    kind: int  # OTLP's, which is the SDK's plus one
    start_ns: int
    end_ns: int
    status_code: int
    status_message: str | None
    scope_name: str | None
    scope_version: str | None
    attributes: dict[str, Any]
    dropped_attributes: int
    resource: str  # a JSON object
    events: list[Event]
    links: list[Link]


def to_records(spans: Sequence[ReadableSpan]) -> list[Record]:
    """Leaves out a span that has no ids or times, and repairs values that cannot be encoded."""
    resources: dict[int, str] = {}
    records = []
    for span in spans:
        if span.context is None or span.start_time is None or span.end_time is None:
            continue
        if id(span.resource) not in resources:
            attributes = _repaired(span.resource.attributes)
            resources[id(span.resource)] = msgspec.json.encode(attributes).decode()
        records.append(_record(span, resources[id(span.resource)]))
    try:
        msgspec.msgpack.encode(records)  # far quicker than looking at every value
    except (TypeError, ValueError, OverflowError):
        return [_repaired(record) for record in records]
    return records


def _record(span: Any, resource: str) -> Record:
    scope, parent, status = span.instrumentation_scope, span.parent, span.status
    return Record(
        f"{span.context.trace_id:032x}",
        f"{span.context.span_id:016x}",
        f"{parent.span_id:016x}" if parent and parent.span_id else None,
        span.name,
        span.kind.value + 1,
        int(span.start_time),
        int(span.end_time),
        status.status_code.value,
        status.description or None,
        scope.name if scope else None,
        (scope.version or None) if scope else None,
        span.attributes.copy(),
        span.dropped_attributes,
        resource,
        [Event(event.name, event.timestamp, dict(event.attributes or {})) for event in span.events],
        [
            Link(
                f"{link.context.trace_id:032x}",
                f"{link.context.span_id:016x}",
                dict(link.attributes or {}),
            )
            for link in span.links
        ],
    )


def _repaired(value: Any) -> Any:
    """Half of an emoji in a session id must not cost the batch that it travels in."""
    if isinstance(value, msgspec.Struct):
        return type(value)(*map(_repaired, msgspec.structs.astuple(value)))
    if isinstance(value, Mapping):
        return {_repaired(str(key)): _repaired(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_repaired(item) for item in value]
    if value is None or isinstance(value, bool | bytes):
        return value
    if isinstance(value, float):
        return float(value)
    if isinstance(value, int) and int(value) in _INT64:
        return int(value)
    return str(value).encode(errors="replace").decode()
