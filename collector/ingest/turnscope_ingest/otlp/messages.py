"""OTLP's trace messages, declared so that one bad span cannot fail the parse of a request.

Text is declared as bytes, because stock protobuf refuses a whole request for one byte of invalid
UTF-8. Nested values and events are bytes too, and are parsed one at a time: that bounds their
depth, and leaves no recursive type, which Arrow cannot hold. proto2 syntax keeps the presence of
a value, so that 0, false and "" differ from no value. Unused fields are left out.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_PACKAGE = "turnscope.otlp"
# Numbers are those of opentelemetry/proto/{trace,common,resource}/v1. `[]` marks a repeated field.
_MESSAGES = {
    "Request": {"resource_spans": (1, "ResourceSpans[]")},
    "ResourceSpans": {"resource": (1, "bytes"), "scope_spans": (2, "ScopeSpans[]")},
    "ScopeSpans": {"scope": (1, "Scope"), "spans": (2, "Span[]"), "schema_url": (3, "bytes")},
    "Scope": {"name": (1, "bytes"), "version": (2, "bytes")},
    "Span": {
        "trace_id": (1, "bytes"),
        "span_id": (2, "bytes"),
        "parent_span_id": (4, "bytes"),
        "name": (5, "bytes"),
        "kind": (6, "int32"),
        "start_ns": (7, "fixed64"),
        "end_ns": (8, "fixed64"),
        "attributes": (9, "KeyValue[]"),
        "dropped_attributes": (10, "uint32"),
        "events": (11, "bytes[]"),
        "status": (15, "Status"),
    },
    "Status": {"message": (2, "bytes"), "code": (3, "int32")},
    "Event": {"time_ns": (1, "fixed64"), "name": (2, "bytes"), "attributes": (3, "KeyValue[]")},
    "KeyValue": {"key": (1, "bytes"), "value": (2, "AnyValue")},
    "AnyValue": {
        "text": (1, "bytes"),
        "flag": (2, "bool"),
        "integer": (3, "int64"),
        "real": (4, "double"),
        "array": (5, "bytes"),
        "pairs": (6, "bytes"),
        "binary": (7, "bytes"),
    },
    "Array": {"values": (1, "AnyValue[]")},
    "Pairs": {"values": (1, "KeyValue[]")},  # a Resource has the same shape
}


def _declare(messages: dict[str, dict[str, tuple[int, str]]]) -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="otlp.proto", package=_PACKAGE, syntax="proto2")
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            kind = declared.removesuffix("[]")
            label = _Field.LABEL_OPTIONAL if kind == declared else _Field.LABEL_REPEATED
            field = message.field.add(name=name, number=number, label=label)
            if kind in messages:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{_PACKAGE}.{kind}"
            else:
                field.type = getattr(_Field, f"TYPE_{kind.upper()}")
        if message_name == "AnyValue":
            message.oneof_decl.add(name="kind")
            for field in message.field:
                field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return pool


_POOL = _declare(_MESSAGES)
_SHALLOW_POOL = _declare(_MESSAGES | {"Span": _MESSAGES["Span"] | {"attributes": (9, "bytes[]")}})


def _message_class(name: str, pool: descriptor_pool.DescriptorPool = _POOL) -> Any:
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{_PACKAGE}.{name}"))


Request = _message_class("Request")
# Leaves each attribute of a span as the bytes of its KeyValue.
ShallowRequest = _message_class("Request", _SHALLOW_POOL)
KeyValue = _message_class("KeyValue")
Event = _message_class("Event")
Array = _message_class("Array")
Pairs = _message_class("Pairs")
