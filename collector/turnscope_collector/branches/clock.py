"""A branch's two timeouts: overall, and idle between events."""

import time

from google.adk.events.event import Event

from turnscope_collector.branches.progress import Ending
from turnscope_collector.branches.relay import Relay


class Clock:
    """Runs only while the agent does: a caller that reads slowly times no branch out."""

    def __init__(self, overall: float | None, idle: float | None, queued: float) -> None:
        self._overall, self._idle, self._queued = overall, idle, queued
        self._spent = queued
        self._was_idle_first = False

    async def next(self, relay: Relay) -> Event | None:
        left = None if self._overall is None else self._overall - self._spent
        self._was_idle_first = self._idle is not None and (left is None or self._idle < left)
        if left is not None and left <= 0:
            return None
        began = time.monotonic()
        try:
            return await relay.next(self._idle if self._was_idle_first else left)
        finally:
            self._spent += time.monotonic() - began

    def timed_out(self) -> Ending:
        if self._was_idle_first:
            return Ending("timeout", "IdleTimeoutError", is_upstream_healthy=False)
        # A branch that spent most of its time in the queue says nothing against the upstream.
        had_a_chance = self._queued <= self._spent / 2
        return Ending(
            "timeout", "TimeoutError", is_upstream_healthy=False if had_a_chance else None
        )
