"""Decodes an `ExportTraceServiceRequest`, or a `TracesData`, which has the same bytes."""

from collections import Counter
from itertools import accumulate
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError as ProtobufError

from turnscope_ingest.otlp import messages
from turnscope_ingest.otlp.protobuf_columns import read_columns
from turnscope_ingest.otlp.protobuf_rows import read_rows
from turnscope_ingest.otlp.rows import (
    MAX_ATTRIBUTE_BYTES,
    Decoded,
    DecodeError,
    check_repeated,
    combine,
)
from turnscope_ingest.otlp.wire import DAMAGED, PIECE_BYTES, split_request

# Below this, the fixed cost of the columnar path outweighs what it saves.
_MIN_SPANS_FOR_COLUMNS = 64
# Written as JSON a value can grow sixfold, and the columnar path checks no sizes.
_MAX_BYTES_FOR_COLUMNS = MAX_ATTRIBUTE_BYTES // 7
# Two ids and a time alone take 39 bytes.
_MAX_MESSAGES_PER_PIECE = PIECE_BYTES // 32


class SmallRequest(NamedTuple):
    """A body that is known to parse."""

    body: bytes
    spans: int
    decoded_bytes: int  # roughly


def decode_protobuf(body: bytes) -> Decoded:
    parts, repeated = [], 0
    for piece in split_request(body):
        request = _parse(piece)
        spans, shared_bytes = _measure(request)
        repeated += shared_bytes
        check_repeated(repeated, len(body))
        suits_columns = spans >= _MIN_SPANS_FOR_COLUMNS and len(piece) < _MAX_BYTES_FOR_COLUMNS
        table = read_columns([piece]) if suits_columns else None
        parts.append(read_rows(request) if table is None else Decoded(table, Counter()))
    return combine(parts)


def check_small_request(body: bytes) -> SmallRequest | None:
    """None if the body is too large for `decode_together`. Raises `DecodeError`."""
    if len(body) > PIECE_BYTES:
        return None
    spans, shared_bytes = _measure(_parse(body))
    check_repeated(shared_bytes, len(body))
    return SmallRequest(body, spans, len(body) + shared_bytes)


def decode_together(requests: list[SmallRequest]) -> list[Decoded]:
    """The same as `decode_protobuf` of each, with the fixed cost of the columns paid once."""
    counts = [request.spans for request in requests]
    if sum(counts) >= _MIN_SPANS_FOR_COLUMNS:
        table = read_columns([request.body for request in requests])
        if table is not None:
            places = zip(accumulate(counts), counts, strict=True)
            return [Decoded(table.slice(end - count, count), Counter()) for end, count in places]
    return [decode_protobuf(request.body) for request in requests]


def _parse(body: bytes) -> Any:
    try:
        return messages.Request.FromString(body)
    except ProtobufError:
        raise DecodeError(DAMAGED) from None


def _measure(request: Any) -> tuple[int, int]:
    """How many spans there are, and the bytes of resource and scope that they have together."""
    spans = parents = shared_bytes = 0
    for group in request.resource_spans:
        parents += 1 + len(group.scope_spans)
        resource_bytes = len(group.resource)
        for scoped in group.scope_spans[:_MAX_MESSAGES_PER_PIECE]:
            spans += len(scoped.spans)
            shared_bytes += (resource_bytes + scoped.scope.ByteSize()) * len(scoped.spans)
        if max(spans, parents) > _MAX_MESSAGES_PER_PIECE:
            raise DecodeError("not OTLP protobuf: it is mostly empty messages")
    return spans, shared_bytes
