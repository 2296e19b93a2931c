"""Runs an agent in a task of its own, so that it can be timed out, and left behind if need be."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from google.adk.events.event import Event

from turnscope_agent.recorder.current_turn import held_chunk_listeners

# How long an agent may take to obey its cancellation before the turn goes on without it.
_GRACE_SECONDS = 1.0


class Relay:
    """Hands over one event at a time: the agent resumes only once the last one is stored."""

    def __init__(self, events: AsyncGenerator[Event, None]) -> None:
        self.heard_at = 0.0  # when the agent last got a chunk that it may not pass on yet
        self._loop = asyncio.get_running_loop()
        self._offered: asyncio.Future[Event] = self._loop.create_future()
        self._wanted = asyncio.Event()
        self._is_closed = False
        self._task = asyncio.create_task(self._pump(events))

    @property
    def is_finished(self) -> bool:
        return self._task.done()

    async def next(self, timeout: float | None) -> Event | None:
        """Return the next event, or None when the agent has finished or the time is up."""
        self._wanted.set()
        either: list[asyncio.Future[Event] | asyncio.Future[None]] = [self._offered, self._task]
        await asyncio.wait(either, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        if self._offered.done():
            event, self._offered = self._offered.result(), self._loop.create_future()
            return event
        if self._task.done():
            if self._task.cancelled():  # by something of its own, such as a broken MCP session
                raise CancelledInside
            self._task.result()
        return None

    async def close(self) -> None:
        self._is_closed = True
        self._task.add_done_callback(lambda task: task.cancelled() or task.exception())
        if self._task.cancel():
            await asyncio.wait([self._task], timeout=_GRACE_SECONDS)

    def _heard(self) -> None:
        self.heard_at = time.monotonic()

    async def _pump(self, events: AsyncGenerator[Event, None]) -> None:
        held_chunk_listeners.set((*held_chunk_listeners.get(), self._heard))
        async with aclosing(events):
            async for event in events:
                if self._is_closed:  # it swallowed the cancellation
                    return
                self._wanted.clear()
                self._offered.set_result(event)
                await self._wanted.wait()


class CancelledInside(Exception):
    """The agent was cancelled although its turn was not."""
