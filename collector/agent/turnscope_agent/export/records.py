"""A finished span as plain values, which every destination and the spill can encode.

The SDK's span objects would only be taken apart again, at a cost that shows in the agent's CPU.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import msgspec
from opentelemetry.sdk.resources import Resource

from turnscope_core.version import __version__

SCOPE_NAME, SCOPE_VERSION = "turnscope", __version__
INTERNAL, ERROR = 1, 2  # OTLP's span kind, and its status code

_INT64 = range(-(2**63), 2**63)


class Record(msgspec.Struct, gc=False):
    trace_id: str  # in hex
    span_id: int
    parent_span_id: int  # 0 for a root
    name: str
    start_ns: int
    end_ns: int
    resource: str  # a JSON object
    # Each that is not None is sent as the attribute `turnscope.<name>`.
    columns: dict[str, Any]
    has_failed: bool = False


@cache
def attribute_key(column: str) -> str:
    return f"turnscope.{column}"


def resource_json(resource: Resource) -> str:
    return msgspec.json.encode(_repaired(resource.attributes)).decode()


def repair(records: list[Record]) -> None:
    """Half of an emoji in a session id must not cost the batch that it travels in."""
    try:
        msgspec.msgpack.encode(records)  # far quicker than looking at every value
    except (TypeError, ValueError, OverflowError):
        for record in records:
            record.columns = _repaired(record.columns)


def _repaired(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_repaired(str(key)): _repaired(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_repaired(item) for item in value]
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, float):
        return float(value)
    if isinstance(value, int) and int(value) in _INT64:
        return int(value)
    return str(value).encode(errors="replace").decode()
