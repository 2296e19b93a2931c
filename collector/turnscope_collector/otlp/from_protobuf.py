"""Decodes an `ExportTraceServiceRequest`, or a `TracesData`, which has the same bytes."""

from google.protobuf.message import DecodeError as ProtobufError

from turnscope_collector.otlp import messages
from turnscope_collector.otlp.protobuf_rows import read_rows
from turnscope_collector.otlp.rows import Decoded, DecodeError


def decode_protobuf(body: bytes) -> Decoded:
    try:
        request = messages.Request.FromString(body)
    except ProtobufError:
        raise DecodeError("not OTLP protobuf: the message is damaged or cut short") from None
    return read_rows(request)
