"""Arithmetic on stretches of time, which are in nanoseconds since the epoch."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

Stretch = tuple[int, int]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def covered_ms(stretches: Iterable[Stretch]) -> float:
    """Return the time that the stretches cover, counting an overlap once."""
    total = reached = 0
    for start, end in sorted(stretches):
        if end > reached and end > start:
            total += end - (start if start > reached else reached)
            reached = end
    return total / 1e6


def utc(nanoseconds: int) -> datetime:
    """Return a time in UTC, cut to microseconds as the store keeps it."""
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)


class Stopwatch:
    """Gathers the stretches of time that a pass spends in the app's callbacks."""

    __slots__ = ("_since", "stretches")

    def __init__(self) -> None:
        self.stretches: list[Stretch] = []
        self._since: int | None = None

    def start(self) -> None:
        self._since = self._since or time.time_ns()

    def stop(self) -> None:
        if self._since:
            self.add(self._since)
            self._since = None

    def cancel(self) -> None:
        self._since = None

    def add(self, since: int) -> None:
        self.stretches.append((since, time.time_ns()))
