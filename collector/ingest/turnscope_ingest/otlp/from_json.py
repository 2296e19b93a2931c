"""Decodes OTLP/JSON, and the spellings of it that Tempo and protobuf's own printer write."""

import binascii
import re
from base64 import b64decode
from typing import Any

import msgspec
from msgspec import Raw, Struct

from turnscope_ingest.otlp.language import with_language
from turnscope_ingest.otlp.lenient_json import T, parse, repair
from turnscope_ingest.otlp.rows import (
    Attributes,
    Decoded,
    Refused,
    Rows,
    TooLargeError,
    check_nesting,
    check_repeated,
    check_sizes,
    event,
    number,
    to_json,
)

# Each value takes some fifty bytes once parsed. 64 MiB of real spans have half as many.
MAX_VALUES = 5_000_000

_KINDS = {"INTERNAL": 1, "SERVER": 2, "CLIENT": 3, "PRODUCER": 4, "CONSUMER": 5}
_CODES = {"OK": 1, "ERROR": 2}
_HEX = re.compile("[0-9a-fA-F]*")

Number = int | float | str | None


class _Shape(Struct, rename="camel", gc=False):
    """Every field may be missing or null."""


class _Value(_Shape):
    string_value: str | int | float | bool | None = None
    int_value: Number = None
    double_value: float | str | None = None
    bool_value: bool | str | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Pairs | None" = None
    bytes_value: str | None = None


class _Pair(_Shape):
    key: str | None = None
    value: _Value | None = None


class _Array(_Shape):
    values: list[_Value | None] | None = None


class _Pairs(_Shape):
    values: list[_Pair] | None = None


class _Event(_Shape):
    name: str | None = None
    time_unix_nano: Number = None
    attributes: list[_Pair] | None = None


class _Status(_Shape):
    code: Number = None
    message: str | None = None


class _Span(_Shape):
    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    name: str | None = None
    kind: Number = None
    start_time_unix_nano: Number = None
    end_time_unix_nano: Number = None
    attributes: list[_Pair] | None = None
    dropped_attributes_count: Number = None
    events: list[_Event] | None = None
    status: _Status | None = None


class _Scope(_Shape):
    name: str | None = None
    version: str | None = None


class _ScopeSpans(_Shape):
    scope: _Scope | None = None
    instrumentation_library: _Scope | None = None
    schema_url: Any = None
    spans: list[Raw] | None = None  # parsed one by one, so that a bad one spoils no other


class _Resource(_Shape):
    attributes: list[_Pair] | None = None


class ResourceSpans(_Shape):
    resource: _Resource | None = None
    scope_spans: list[_ScopeSpans] | None = None
    instrumentation_library_spans: list[_ScopeSpans] | None = None


class _Request(_Shape):
    resource_spans: list[ResourceSpans] | None = None
    in_snake_case: Raw = msgspec.field(default=Raw(), name="resource_spans")


_REQUEST = msgspec.json.Decoder(_Request)
_SPAN = msgspec.json.Decoder(_Span)


def decode_json(body: bytes) -> Decoded:
    if len(body) > MAX_VALUES and body.count(b",") > MAX_VALUES:
        raise TooLargeError(f"too large: it has more than {MAX_VALUES:,} values")
    request = parse(body, _REQUEST)
    if request.in_snake_case:
        request = parse(repair(body), _REQUEST)
    rows = Rows()
    add_resource_spans(rows, request.resource_spans or [], len(body))
    return rows.take()


def add_resource_spans(rows: Rows, groups: list[ResourceSpans], body_bytes: int) -> None:
    repeated = 0
    for group in groups:
        scopes = group.scope_spans or group.instrumentation_library_spans or []
        try:
            resource = to_json(_attributes((group.resource or _Resource()).attributes, 0))
            check_sizes([resource])
        except Refused as reason:
            rows.refuse(reason, sum(len(scoped.spans or ()) for scoped in scopes))
            continue
        for scoped in scopes:
            scope = scoped.scope or scoped.instrumentation_library or _Scope()
            shared = len(resource) + len(scope.name or "") + len(scope.version or "")
            repeated += shared * len(scoped.spans or ())
            check_repeated(repeated, body_bytes)
            origin = with_language(resource, scope.name, has_schema=bool(scoped.schema_url))
            for encoded in scoped.spans or ():
                try:
                    _add_span(rows, parse_span(encoded, _SPAN), scope, origin)
                except Refused as reason:
                    rows.refuse(reason)


def parse_span(encoded: Raw, decoder: msgspec.json.Decoder[T]) -> T:
    try:
        return decoder.decode(encoded)
    except msgspec.DecodeError as error:
        raise Refused(f"a field has the wrong type: {error}") from None
    except RecursionError:
        raise Refused("an attribute is nested too deeply") from None


def _add_span(rows: Rows, span: _Span, scope: _Scope, resource: str) -> None:
    status = span.status or _Status()
    rows.add(
        trace_id=hex_id("traceId", span.trace_id),
        span_id=hex_id("spanId", span.span_id),
        parent_span_id=hex_id("parentSpanId", span.parent_span_id),
        name=span.name or "",
        kind=span_kind(span.kind),
        start_ns=integer("startTimeUnixNano", span.start_time_unix_nano),
        end_ns=integer("endTimeUnixNano", span.end_time_unix_nano),
        status_code=status_code(status.code),
        status_message=status.message or "",
        scope_name=scope.name or "",
        scope_version=scope.version or "",
        attributes=_attributes(span.attributes, 0),
        dropped_attributes=integer("droppedAttributesCount", span.dropped_attributes_count),
        resource=resource,
        events=[
            event(
                each.name or "",
                integer("timeUnixNano", each.time_unix_nano),
                _attributes(each.attributes, 0),
            )
            for each in span.events or ()
        ],
    )


def hex_id(field: str, written: str | None) -> str:
    """Lower-case hex, from hex in either case or base64. Their lengths never coincide."""
    if not written:
        return ""
    if len(written) not in (11, 22) and _HEX.fullmatch(written):
        return written.lower()
    try:
        digits = b64decode(written + "=" * (-len(written) % 4), b"-_", validate=True).hex()
    except (binascii.Error, ValueError):
        digits = ""
    if len(digits) not in (16, 32):
        raise Refused(f"{field} is neither hex nor base64")
    return digits


def integer(field: str, written: Number) -> int:
    try:
        try:
            return int(written or 0)
        except ValueError:
            return int(float(written or 0))  # "1.7e18"
    except (ValueError, OverflowError):
        raise Refused(f"{field} is not a number") from None


def span_kind(written: Number) -> int:
    return _enum(written, _KINDS)


def status_code(written: Number) -> int:
    return _enum(written, _CODES)


def _enum(written: Number, names: dict[str, int]) -> int:
    if not isinstance(written, str):
        return int(written) if written in range(len(names) + 1) and written else 0
    if len(written) == 1 and written.isdecimal():
        return int(written)
    return names.get(written.rpartition("_")[2].upper(), 0)


def _attributes(pairs: list[_Pair] | None, depth: int) -> Attributes:
    return {pair.key or "": _value(pair.value, depth) for pair in pairs or ()}


def _value(value: _Value | None, depth: int) -> Any:
    if value is None:
        return None
    if type(value.string_value) is str:
        return value.string_value
    if value.int_value is not None:
        return numeric(value.int_value)
    if value.double_value is not None:
        return numeric(value.double_value)
    if value.bool_value is not None:
        flag = value.bool_value
        return flag if isinstance(flag, bool) else flag.lower() == "true"
    if value.array_value is not None:
        check_nesting(depth)
        return [_value(item, depth + 1) for item in value.array_value.values or ()]
    if value.kvlist_value is not None:
        check_nesting(depth)
        return _attributes(value.kvlist_value.values, depth + 1)
    return value.bytes_value if value.string_value is None else value.string_value


def numeric(written: int | float | str) -> int | float | str:
    """The number, or the text as it stands when it is none: the span is worth keeping."""
    if isinstance(written, float):
        return number(written)
    try:
        return int(written)
    except ValueError:
        try:
            return number(float(written))
        except ValueError:
            return written
