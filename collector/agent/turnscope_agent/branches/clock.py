"""A branch's two timeouts: overall, and idle between events."""

import math
import time

from google.adk.events.event import Event

from turnscope_agent.branches.progress import Ending
from turnscope_agent.branches.relay import Relay


class Clock:
    """Times a branch while its agent runs, so that a slow reader causes no timeout."""

    def __init__(self, overall: float | None, idle: float | None, queued: float) -> None:
        self._overall, self._idle, self._queued = overall, idle, queued
        self._spent = queued
        self._was_idle_first = False

    async def next(self, relay: Relay) -> Event | None:
        began = time.monotonic()
        ends_at = began + (self._overall or math.inf) - self._spent
        try:
            while True:
                idle_at = max(began, relay.heard_at) + (self._idle or math.inf)
                self._was_idle_first = idle_at < ends_at
                if (left := min(idle_at, ends_at) - time.monotonic()) <= 0:
                    return None
                event = await relay.next(None if left == math.inf else left)
                if event is not None or relay.is_finished:
                    return event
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
