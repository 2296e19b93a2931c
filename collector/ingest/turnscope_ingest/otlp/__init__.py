"""Decodes OTLP, as protobuf or JSON, into the SOURCE columns of the span table."""

from turnscope_ingest.otlp.from_json import decode_json
from turnscope_ingest.otlp.from_protobuf import decode_protobuf
from turnscope_ingest.otlp.rows import Decoded, DecodeError

__all__ = ["DecodeError", "Decoded", "decode_json", "decode_protobuf"]
