"""A finished span as plain values, which every destination and the spill can encode.

The SDK's span objects would only be taken apart again, at a cost that shows in the agent's CPU.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import msgspec
from opentelemetry.sdk.resources import Resource

from turnscope_agent.faults import report_fault
from turnscope_core.version import __version__

SCOPE_NAME, SCOPE_VERSION = "turnscope", __version__
INTERNAL, ERROR = 1, 2  # OTLP's span kind, and its status code

_INT64 = range(-(2**63), 2**63)

# Gives more columns, on the export thread, where a batch costs less. It must not hold its turn.
Later = Callable[[], dict[str, Any]]


class Record(msgspec.Struct, gc=False, omit_defaults=True):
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
    later: Any = None  # a `Later`, until `complete` has called it


@cache
def attribute_key(column: str) -> str:
    return f"turnscope.{column}"


def resource_json(resource: Resource) -> str:
    return msgspec.json.encode(_repaired(resource.attributes)).decode()


def complete(records: list[Record]) -> None:
    """Make the records ready to encode."""
    for record in records:
        if later := record.later:
            try:
                record.columns |= later()
            except Exception as error:
                report_fault(error)
            record.later = None
    # Half of an emoji in a session id must not cost the batch that it travels in.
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
