"""Writes OTLP protobuf directly, which is several times quicker than building its messages."""

import struct
from collections.abc import Iterable
from functools import lru_cache

from turnscope_ingest.otlp.wire import write_varint

Value = str | int | float | list[str]

_TIMES = struct.Struct("<BBBQBQ")
_ERROR_STATUS = b"\x7a\x02\x18\x02"


def attributes(values: dict[str, Value], *, number: int = 9) -> bytes:
    """`number` is the field that holds them: 9 in a span, and 1 in a resource."""
    return b"".join(
        _field(number, _key(key) + _field(2, _value(value))) for key, value in values.items()
    )


def span(
    trace_id: bytes,
    span_id: bytes,
    parent_id: bytes,
    name: str,
    times: tuple[float, float],
    encoded_attributes: bytes,
    *,
    failed: bool = False,
) -> bytes:
    """An internal span. Its times are in seconds since 1970."""
    ids = b"\x0a\x10" + trace_id + b"\x12\x08" + span_id + (parent_id and b"\x22\x08" + parent_id)
    kind_and_times = _TIMES.pack(0x30, 1, 0x39, int(times[0] * 1e9), 0x41, int(times[1] * 1e9))
    status = _ERROR_STATUS if failed else b""
    return _field(2, ids + _field(5, name.encode()) + kind_and_times + encoded_attributes + status)


def request(resource: dict[str, Value], scope: tuple[str, str], spans: Iterable[bytes]) -> bytes:
    named = _field(1, _field(1, scope[0].encode()) + _field(2, scope[1].encode()))
    scope_spans = _field(2, named + b"".join(spans))
    return _field(1, _field(1, attributes(resource, number=1)) + scope_spans)


def _value(value: Value) -> bytes:
    if isinstance(value, str):
        return _field(1, value.encode())
    if isinstance(value, int):
        return b"\x18" + write_varint(value)
    if isinstance(value, float):
        return b"\x21" + struct.pack("<d", value)
    return _field(5, b"".join(_field(1, _value(item)) for item in value))


def _field(number: int, content: bytes) -> bytes:
    return _header(number, len(content)) + content


@lru_cache(maxsize=1024)
def _key(key: str) -> bytes:
    return _field(1, key.encode())


@lru_cache(maxsize=1 << 16)
def _header(number: int, size: int) -> bytes:
    return write_varint(number << 3 | 2) + write_varint(size)
