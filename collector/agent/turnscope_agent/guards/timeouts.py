"""Cuts off a tool call, and gives the model an error that it can act on."""

import asyncio
import time
from dataclasses import dataclass
from inspect import isgeneratorfunction
from typing import Any

from turnscope_agent.adk import function_of
from turnscope_agent.faults import warn_once
from turnscope_agent.guards.limits import TurnGuard
from turnscope_agent.guards.threads import in_thread, is_async
from turnscope_agent.recorder.tool_calls import ToolCall
from turnscope_agent.recorder.wrappers import RunTool

_OVERRUN = 0.25  # seconds past its timeout, beyond which a tool must have held the loop


@dataclass(frozen=True)
class ToolGuard:
    call: ToolCall
    guard: TurnGuard
    timeout: float | None

    async def __call__(self, run: RunTool) -> Any:
        name, left = self.call.tool.name, self.guard.seconds_left
        seconds = min(each for each in (self.timeout, left) if each is not None)
        limit, began = asyncio.timeout(seconds), time.monotonic()
        try:
            async with limit:
                result = await (_off_the_loop(run) if self._blocks else run())
        except TimeoutError:
            if not limit.expired():
                raise
            return self._timed_out(is_own=seconds == self.timeout)
        if self.timeout and time.monotonic() - began > self.timeout + _OVERRUN:
            warn_once(
                f"The tool {name} outran its timeout, because async code held the event loop. "
                "Make a blocking tool a plain `def`, or await the call that blocks."
            )
        return result

    @property
    def _blocks(self) -> bool:
        """Whether the tool is a plain function that must run in a thread to be timed out."""
        # Only `tool_timeout` moves a tool to a thread, since a budget may be set in haste.
        function = function_of(self.call.tool)
        # ADK runs a generator as a node, which needs the turn's own event loop.
        is_plain = callable(function) and not (is_async(function) or isgeneratorfunction(function))
        return self.timeout is not None and is_plain

    def _timed_out(self, *, is_own: bool) -> dict[str, str]:
        call, name = self.call, self.call.tool.name
        if is_own:
            result = {
                "error": f"{name} gave no result within {self.timeout:g} seconds, and may or may "
                "not have taken effect. Try another way, or tell the user."
            }
            asker = call.asker.span_id if call.asker else None
            call.turn.add_check(
                "tool_timeout", "tool", "stop", agent=call.agent, reason=name, pass_span_id=asker
            )
        else:
            result = {"error": f"{name} was cut off, because the turn ran out of time."}
            self.guard.time_is_up(call.agent)
        call.end("timeout", result, "TimeoutError")
        return result


async def _off_the_loop(run: RunTool) -> Any:
    async def awaited() -> Any:
        return await run()

    return await in_thread(lambda: asyncio.run(awaited()))
