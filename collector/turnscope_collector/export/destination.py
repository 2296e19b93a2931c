"""What the sender needs from a store or an endpoint, and the ways in which they can fail."""

from collections.abc import Sequence
from typing import Protocol

from turnscope_collector.export.records import Record


class UnavailableError(Exception):
    """The fault is not in the spans, so they are kept and sent again."""

    def __init__(self, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class FaultError(UnavailableError):
    """The spans may be the cause, so they are sent again only a few times."""


class RefusedError(Exception):
    """Sending the same spans again cannot help."""


class TooLargeError(RefusedError):
    """Fewer spans at a time may pass."""


class Destination(Protocol):
    batch_spans: int
    close_timeout: float

    def send(self, records: Sequence[Record]) -> tuple[int, str]:
        """Durable on return, but for the spans that were rejected: their number, and why."""

    def close(self) -> None:
        """Release connections. A later `send` opens new ones."""
