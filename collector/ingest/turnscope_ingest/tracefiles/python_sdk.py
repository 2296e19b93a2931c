"""Reads spans as Python prints them: the SDK's console exporter, and the dump of `adk web`.

Neither names a span's instrumentation, and the dump has no resource or status.
"""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from msgspec import Struct, field

from turnscope_ingest.otlp.from_json import hex_id, integer, span_kind, status_code
from turnscope_ingest.otlp.rows import (
    Attributes,
    Refused,
    Rows,
    check_nesting,
    event,
    number,
    to_json,
)

_Id = str | int | float | None
_Time = str | int | float | None
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class _Context(Struct):
    trace_id: _Id = None
    span_id: _Id = None


class _Status(Struct):
    status_code: str | None = None
    description: str | None = None


class _Event(Struct):
    name: str = ""
    timestamp: _Time = None
    attributes: Attributes | None = None


class _Log(Struct):
    event_name: str = ""
    attributes: Attributes | None = None


class _Span(_Context):
    name: str | None = None
    context: _Context | None = None
    parent_id: _Id = None
    parent_span_id: _Id = None
    kind: str | None = None
    start_time: _Time = None
    end_time: _Time = None
    status: _Status = field(default_factory=_Status)
    attributes: Attributes | None = None
    events: list[_Event] | None = None
    logs: list[_Log] | None = None  # the dump's, which hold what the SDK's events once did
    resource: Attributes | None = None


def add_span(rows: Rows, text: bytes) -> None:
    try:
        _add(rows, _parse(text))
    except Refused as reason:
        rows.refuse(reason)


def _parse(text: bytes) -> _Span:
    # The lenient parser would rename the attributes, which are keys here.
    try:
        value = json.loads(text.decode(errors="replace"), parse_constant=str, strict=False)
        whole = json.dumps(value, ensure_ascii=False).encode(errors="replace")
        return msgspec.json.decode(whole, type=_Span)
    except (ValueError, msgspec.DecodeError) as error:
        raise Refused(f"a field has the wrong type: {error}") from None


def _add(rows: Rows, span: _Span) -> None:
    ids, resource = span.context or span, span.resource or {}
    # Before 1.12 the SDK printed the resource's attributes with no wrapper.
    resource = inner if isinstance(inner := resource.get("attributes"), dict) else resource
    rows.add(
        trace_id=_id("trace_id", ids.trace_id, 32),
        span_id=_id("span_id", ids.span_id, 16),
        parent_span_id=_id("the parent's id", span.parent_id or span.parent_span_id, 16),
        name=span.name or "",
        kind=span_kind((span.kind or "").removeprefix("SpanKind.")),
        start_ns=_nanoseconds("start_time", span.start_time),
        end_ns=_nanoseconds("end_time", span.end_time),
        status_code=status_code(span.status.status_code),
        status_message=span.status.description or "",
        scope_name="",
        scope_version="",
        attributes=_value(span.attributes or {}),
        dropped_attributes=0,
        resource=to_json(_value(resource)),
        events=[
            event(
                each.name, _nanoseconds("timestamp", each.timestamp), _value(each.attributes or {})
            )
            for each in span.events or ()
        ]
        + [event(each.event_name, 0, _value(each.attributes or {})) for each in span.logs or ()],
    )


def _id(name: str, written: _Id, digits: int) -> str:
    """The console prints hex. The dump has the number, which a browser may have rounded."""
    if isinstance(written, str) and not (written.isdecimal() and len(written) != digits):
        return hex_id(name, written.removeprefix("0x"))
    if (value := integer(name, written)) < 0:
        raise Refused(f"{name} is negative")
    return f"{value:0{digits}x}" if value else ""


def _nanoseconds(name: str, written: _Time) -> int:
    if not isinstance(written, str) or ":" not in written:
        return integer(name, written)
    try:
        time = datetime.fromisoformat(written)
    except ValueError:
        raise Refused(f"{name} is not a time") from None
    return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000


def _value(value: Any, depth: int = -1) -> Any:
    if isinstance(value, dict | list):
        check_nesting(depth)
        if isinstance(value, list):
            return [_value(item, depth + 1) for item in value]
        return {key: _value(item, depth + 1) for key, item in value.items()}
    return number(value) if isinstance(value, float) else value
