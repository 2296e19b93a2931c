"""Writes spans to a store's inbox, with no server between."""

from collections.abc import Sequence

import msgspec
import pyarrow as pa

from turnscope_agent.export.destination import Destination, UnavailableError
from turnscope_agent.export.records import (
    ERROR,
    INTERNAL,
    SCOPE_NAME,
    SCOPE_VERSION,
    Record,
    attribute_key,
)
from turnscope_core.errors import TurnscopeError
from turnscope_core.settings import Settings
from turnscope_ingest.dialects import annotate
from turnscope_ingest.spans.schema import SOURCE
from turnscope_ingest.storage.inbox import MergingInbox

_to_json = msgspec.json.Encoder().encode


class StoreDestination(Destination):
    # Most of a write's cost does not depend on its size.
    batch_spans = 4096
    # A disk answers or fails, so the wait is long only on a machine that is starved of CPU.
    close_timeout = 30.0

    def __init__(self, location: str, settings: Settings) -> None:
        self._inbox = MergingInbox(location)
        self._settings = settings
        self._key: bytes | None = None

    def send(self, records: Sequence[Record]) -> tuple[int, str]:
        try:
            self._key = self._key or self._inbox.fingerprint_key()
            self._inbox.put(annotate(source_table(records), key=self._key, settings=self._settings))
        except TurnscopeError as error:
            raise UnavailableError(str(error)) from None
        return 0, ""

    def close(self) -> None:
        """An inbox holds nothing open."""


def warm_up(location: str, settings: Settings) -> None:
    """Refuse bad settings now, and have Arrow do the imports that it leaves to its first use.

    On the export thread they could outlast a turn's flush, or hang a child forked meanwhile.
    """
    MergingInbox(location)  # a bucket needs one more library
    annotate(source_table([]), key=b"", settings=settings)


def source_table(records: Sequence[Record]) -> pa.Table:
    """The rows that a receiver would decode from the same spans."""
    constants = {
        "kind": INTERNAL,
        "status_message": None,
        "scope_name": SCOPE_NAME,
        "scope_version": SCOPE_VERSION,
        "dropped_attributes": 0,
        "events": None,
    }
    columns = {name: [value] * len(records) for name, value in constants.items()} | {
        "trace_id": [record.trace_id for record in records],
        "span_id": [_hex(record.span_id) for record in records],
        "parent_span_id": [_hex(record.parent_span_id) for record in records],
        "name": [record.name for record in records],
        "started_at": [record.start_ns // 1000 for record in records],
        "duration_ms": [max(record.end_ns - record.start_ns, 0) / 1e6 for record in records],
        "status_code": [ERROR if record.has_failed else 0 for record in records],
        "attributes": _attribute_map(records),
        "resource": [record.resource for record in records],
    }
    return pa.Table.from_pydict(columns, schema=SOURCE)


def _attribute_map(records: Sequence[Record]) -> pa.Array:
    offsets = [0]
    keys: list[str] = []
    texts: list[str | bytes] = []
    for record in records:
        for column, value in record.columns.items():
            if value is not None:
                keys.append(attribute_key(column))
                texts.append(value if isinstance(value, str) else _to_json(value))
        offsets.append(len(keys))
    return pa.MapArray.from_arrays(
        pa.array(offsets, pa.int32()), pa.array(keys, pa.string()), pa.array(texts, pa.string())
    )


def _hex(span_id: int) -> str | None:
    return span_id.to_bytes(8).hex() if span_id else None
