"""Reads a parsed protobuf request span by span. This is the definition of the result."""

from base64 import b64encode
from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError as ProtobufError

from turnscope_ingest.otlp import messages
from turnscope_ingest.otlp.language import with_language
from turnscope_ingest.otlp.rows import (
    MAX_ATTRIBUTE_BYTES,
    TOO_LARGE,
    Attributes,
    Decoded,
    Refused,
    Rows,
    check_nesting,
    check_sizes,
    event,
    number,
    to_json,
)


def read_rows(request: Any) -> Decoded:
    rows = Rows()
    for group in request.resource_spans:
        try:
            resource = read_resource(group.resource)
        except Refused as reason:
            rows.refuse(reason, sum(len(scoped.spans) for scoped in group.scope_spans))
            continue
        for scoped in group.scope_spans:
            scope_name, scope_version = _text(scoped.scope.name), _text(scoped.scope.version)
            origin = with_language(resource, scope_name, has_schema=bool(scoped.schema_url))
            for span in scoped.spans:
                try:
                    rows.add(
                        trace_id=span.trace_id.hex(),
                        span_id=span.span_id.hex(),
                        parent_span_id=span.parent_span_id.hex(),
                        name=_text(span.name),
                        kind=span.kind,
                        start_ns=span.start_ns,
                        end_ns=span.end_ns,
                        status_code=span.status.code,
                        status_message=_text(span.status.message),
                        scope_name=scope_name,
                        scope_version=scope_version,
                        attributes=_attributes(span.attributes, 0),
                        dropped_attributes=span.dropped_attributes,
                        resource=origin,
                        events=read_events(span.events),
                    )
                except Refused as reason:
                    rows.refuse(reason)
    return rows.take()


def read_resource(encoded: bytes) -> str:
    resource = to_json(_attributes(_parse(messages.Pairs, encoded).values, 0))
    check_sizes([resource])
    return resource


def read_events(encoded: Iterable[bytes]) -> list[Attributes]:
    events = (_parse(messages.Event, each) for each in encoded)
    return [event(_text(e.name), e.time_ns, _attributes(e.attributes, 0)) for e in events]


def read_value(kind: str, content: Any, depth: int = 0) -> Any:
    """The Python value of an AnyValue whose field `kind` holds `content`."""
    if kind == "text":
        return _text(content)
    if kind == "real":
        return number(content)
    if kind == "binary":
        return b64encode(content).decode()
    if kind == "array":
        check_nesting(depth)
        return [_value(item, depth + 1) for item in _parse(messages.Array, content).values]
    if kind == "pairs":
        check_nesting(depth)
        return _attributes(_parse(messages.Pairs, content).values, depth + 1)
    return content


def _attributes(pairs: Iterable[Any], depth: int) -> Attributes:
    return {_text(pair.key): _value(pair.value, depth) for pair in pairs}


def _value(value: Any, depth: int) -> Any:
    kind = value.WhichOneof("kind")
    return None if kind is None else read_value(kind, getattr(value, kind), depth)


def _text(encoded: bytes) -> str:
    return encoded.decode(errors="replace")


def _parse(message: Any, encoded: bytes) -> Any:
    if len(encoded) > MAX_ATTRIBUTE_BYTES:
        raise Refused(TOO_LARGE)
    try:
        return message.FromString(encoded)
    except ProtobufError:
        raise Refused("an attribute or event is not valid protobuf") from None
