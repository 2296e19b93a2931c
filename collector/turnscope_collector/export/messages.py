"""OTLP's export request and its answer, which HTTP and gRPC share."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans

from turnscope_collector.export.records import Record


def encode_request(records: Sequence[Record]) -> bytes:
    """Fills the message in place: the SDK's encoder copies each value, at several times the CPU."""
    request = ExportTraceServiceRequest()
    resources: dict[str, ResourceSpans] = {}
    scopes: dict[tuple[str, str | None, str | None], ScopeSpans] = {}
    for record in records:
        key = (record.resource, record.scope_name, record.scope_version)
        if key not in scopes:
            if record.resource not in resources:
                group = resources[record.resource] = request.resource_spans.add()
                _add_attributes(group.resource.attributes, msgspec.json.decode(record.resource))
            scope = {"name": record.scope_name, "version": record.scope_version}
            scopes[key] = resources[record.resource].scope_spans.add(scope=scope)
        _add_span(scopes[key], record)
    return request.SerializeToString()


def rejected_spans(response: bytes) -> tuple[int, str]:
    try:
        partial = ExportTraceServiceResponse.FromString(response).partial_success
    except DecodeError:
        return 0, ""  # the status said that all was well
    return partial.rejected_spans, partial.error_message


def _add_span(scope: ScopeSpans, record: Record) -> None:
    span = scope.spans.add(
        trace_id=bytes.fromhex(record.trace_id),
        span_id=bytes.fromhex(record.span_id),
        parent_span_id=bytes.fromhex(record.parent_span_id or ""),
        name=record.name,
        kind=record.kind,
        start_time_unix_nano=record.start_ns,
        end_time_unix_nano=record.end_ns,
        dropped_attributes_count=record.dropped_attributes,
    )
    _add_attributes(span.attributes, record.attributes)
    if record.status_code:
        span.status.code = record.status_code  # type: ignore[assignment]
        span.status.message = record.status_message or ""
    for event in record.events:
        added = span.events.add(name=event.name, time_unix_nano=event.time_unix_nano)
        _add_attributes(added.attributes, event.attributes)
    for link in record.links:
        ids = {"trace_id": bytes.fromhex(link.trace_id), "span_id": bytes.fromhex(link.span_id)}
        _add_attributes(span.links.add(**ids).attributes, link.attributes)


def _add_attributes(pairs: Any, attributes: Mapping[str, Any]) -> None:
    add = pairs.add
    for key, value in attributes.items():
        if isinstance(value, str):
            add(key=key).value.string_value = value
        else:
            _set_value(add(key=key).value, value)


def _set_value(target: AnyValue, value: Any) -> None:
    if isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int) and -(2**63) <= value < 2**63:
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, bytes):
        target.bytes_value = value
    elif isinstance(value, list | tuple):
        target.array_value.SetInParent()
        for item in value:
            _set_value(target.array_value.values.add(), item)
    elif isinstance(value, Mapping):
        target.kvlist_value.SetInParent()
        _add_attributes(target.kvlist_value.values, value)
    elif value is not None:
        target.string_value = str(value)
