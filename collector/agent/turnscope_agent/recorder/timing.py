"""Arithmetic on stretches of time, which are in nanoseconds since the epoch."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

Stretch = tuple[int, int]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def covered_ms(stretches: Iterable[Stretch]) -> float:
    """The time during which any of them ran."""
    total = reached = 0
    for start, end in sorted(stretches):
        if end > reached and end > start:
            total += end - (start if start > reached else reached)
            reached = end
    return total / 1e6


def utc(nanoseconds: int) -> datetime:
    """Cut to microseconds, as the store keeps it."""
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)
