"""What the sender needs from a store or an endpoint, and the ways in which they can fail."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from turnscope_agent.export.records import Record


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


class Destination(ABC):
    batch_spans = 512
    # A hung endpoint must not hold a process beyond the grace that platforms give it to exit.
    close_timeout = 4.0

    @abstractmethod
    def send(self, records: Sequence[Record]) -> tuple[int, str]:
        """Durable on return, but for the spans that were rejected: their number, and why."""

    @abstractmethod
    def close(self) -> None:
        """Release connections. A later `send` opens new ones."""
