"""Cuts a protobuf file into messages, however they were framed."""

from collections.abc import Iterator
from typing import Literal

from turnscope_ingest.otlp.compression import codec_of
from turnscope_ingest.otlp.rows import DecodeError
from turnscope_ingest.otlp.wire import DAMAGED, PIECE_BYTES, read_varint
from turnscope_ingest.tracefiles.streams import Stream

# No prefix; the Collector's four bytes, big-endian; or the varint of `writeDelimitedTo`.
Framing = Literal["bare", "fixed", "varint"]

_FIRST_FIELD, _SECOND_FIELD = b"\x0a", b"\x12"


def find_framing(head: bytes) -> Framing | None:
    if head[:1] < b"\x08":
        first = head[4:]
        if _is_request(first) or codec_of(first) or first.startswith(b'{"'):
            return "fixed"
    if _is_request(head):
        return "bare"
    try:
        return "varint" if _is_request(head[read_varint(head, 0)[1] :]) else None
    except DecodeError:
        return None


def _is_request(head: bytes) -> bool:
    """Whether this opens a ResourceSpans. The first tag is also a line feed, so look further."""
    if not head.startswith(_FIRST_FIELD):
        return False
    try:
        size, at = read_varint(head, 1)
        if head[at : at + 1] == _FIRST_FIELD:  # the resource
            resource_size, content = read_varint(head, at + 1)
            if resource_size > size:
                return False
            at = content + resource_size
    except DecodeError:
        return False
    return head[at : at + 1] == _SECOND_FIELD


def read_frames(stream: Stream, framing: Framing) -> Iterator[bytes]:
    if framing == "bare":
        yield from _read_bare(stream)
        return
    while head := stream.peek(10):
        size, start = (int.from_bytes(head[:4]), 4) if framing == "fixed" else read_varint(head, 0)
        yield _read_exactly(stream, start + size)[start:]


def _read_bare(stream: Stream) -> Iterator[bytes]:
    """Joined requests are one long request, and any run of its fields is a request too."""
    piece = bytearray()
    try:
        while head := stream.peek(11):
            if not head.startswith(_FIRST_FIELD):
                raise DecodeError(DAMAGED)
            size, start = read_varint(head, 1)
            field = _read_exactly(stream, start + size)
            if piece and len(piece) + len(field) > PIECE_BYTES:
                yield bytes(piece)
                piece.clear()
            piece += field
    except DecodeError:
        yield bytes(piece)
        raise
    yield bytes(piece)


def _read_exactly(stream: Stream, size: int) -> bytes:
    data = stream.read(min(size, 2**31))  # protobuf's own limit
    if len(data) < size:
        raise DecodeError(DAMAGED)
    return data
