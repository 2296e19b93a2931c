"""Reads google.rpc.Status, in which an OTLP receiver explains a refusal.

Its generated classes are in googleapis-common-protos, which would upgrade the app's protobuf.
https://github.com/googleapis/googleapis/blob/master/google/rpc/status.proto
"""

from contextlib import suppress

from google.protobuf.any_pb2 import Any
from google.protobuf.duration_pb2 import Duration
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

_MESSAGE, _DETAILS = 2, 3  # field numbers of Status
_RETRY_DELAY = 1  # of RetryInfo


def message(status: bytes) -> str:
    return b"".join(_values(status, _MESSAGE)[-1:]).decode(errors="replace")


def retry_delay(status: bytes) -> float | None:
    """The seconds that the receiver asks us to wait, or None if it does not invite a retry."""
    with suppress(DecodeError):
        for detail in map(Any.FromString, _values(status, _DETAILS)):
            if detail.TypeName() == "google.rpc.RetryInfo":
                delay = Duration.FromString(b"".join(_values(detail.value, _RETRY_DELAY)))
                return delay.seconds + delay.nanos / 1e9
    return None


def _values(encoded: bytes, number: int) -> list[bytes]:
    """The strings or nested messages in one field."""
    try:
        unknown = UnknownFieldSet(Empty.FromString(encoded))
    except DecodeError:
        return []
    fields = (unknown[index] for index in range(len(unknown)))
    return [f.data for f in fields if f.field_number == number and isinstance(f.data, bytes)]
