"""One dispatched tool call, from the first callback to its span."""

import time
import weakref
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from opentelemetry.trace import get_current_span

from turnscope_agent.adk import Ability, is_node_pause
from turnscope_agent.recorder.records import ToolCallRecord
from turnscope_agent.recorder.timing import Stopwatch
from turnscope_agent.recorder.turn import Turn, essential_to
from turnscope_agent.recorder.wrappers import RunTool, watched_tools
from turnscope_core.fingerprints import fingerprint
from turnscope_core.vocabulary import is_error_result

running_call: ContextVar["ToolCall | None"] = ContextVar("running_call", default=None)


class Asker(NamedTuple):
    """The pass that asked for a tool call."""

    number: int
    span_id: int
    callbacks: Stopwatch


class ToolCall:
    def __init__(
        self,
        turn: Turn,
        asker: Asker | None,
        agent: str | None,
        tool: BaseTool,
        arguments: dict[str, Any],
        context: ToolContext,
        around: Callable[["ToolCall", RunTool], Awaitable[Any]],
    ) -> None:
        self.turn, self.asker, self.agent, self.tool = turn, asker, agent, tool
        self.call_id = context.function_call_id
        self.host_span_id = get_current_span().get_span_context().span_id
        self.dispatched_ns = self.started_ns = self.ended_ns = time.time_ns()
        self.args_fingerprint = self._fingerprint(arguments)
        self.status: str | None = None  # None while it is open
        self.has_run = False
        # Whether the app has callbacks on either side of it, whose time is then measured.
        self.is_timed_before = self.is_timed_after = False
        self._around = around
        # Weak, or it would keep alive the context whose collection ends an abandoned turn.
        self._context = weakref.ref(context)
        self._content = {"content.arguments": turn.captured(arguments)} if turn.captures else {}
        watched_tools[context] = self

    async def intercept(self, run: RunTool) -> Any:
        self._leave_callbacks()
        self.has_run = True
        outer_call = running_call.get()
        running_call.set(self)
        try:
            result = await self._around(self, run)
        except BaseException as error:
            self.raised(error)
            raise
        finally:
            running_call.set(outer_call)
        self.returned(result)
        return result

    @essential_to(Ability.INTERCEPT_TOOLS)
    def returned(self, result: Any) -> None:
        if self.status:
            return
        context = self._context()
        actions = context and context.actions
        if (self.tool.is_long_running and not result) or (
            actions and (actions.requested_tool_confirmations or actions.requested_auth_configs)
        ):
            self.end("paused", result)
        elif context and context.tool_confirmation and not context.tool_confirmation.confirmed:
            self.end("blocked", result)
        elif _reports_error(result):
            self.end("error", result, "TOOL_ERROR")  # ADK's own word for it
        else:
            self.end("ok", result)

    @essential_to(Ability.INTERCEPT_TOOLS)
    def raised(self, error: BaseException) -> None:
        if self.status:
            return
        if isinstance(error, Exception):
            self._content["content.error_message"] = self.turn.captured(error)
            self.end("error", error, type(error).__name__)
        else:
            self.end("paused" if is_node_pause(error) else "cancelled")

    @essential_to(Ability.INTERCEPT_TOOLS)
    def end(self, status: str, result: Any = None, error_type: str | None = None) -> None:
        if self.status:
            return
        self.status = status
        self.turn.open_calls.discard(self)
        if not self.has_run:
            self._leave_callbacks()
        self.ended_ns = max(self.started_ns, time.time_ns())
        if context := self._context():
            watched_tools.pop(context, None)
        result_fingerprint = None
        if status != "cancelled":
            result_fingerprint = self._fingerprint(result)
            if self.turn.captures and not isinstance(result, Exception):
                self._content["content.result"] = self.turn.captured(result)
        self._write(status, error_type, result_fingerprint)
        if self.asker and self.is_timed_after:
            self.asker.callbacks.start()

    def close(self) -> None:
        self.end("cancelled")

    def _fingerprint(self, value: object) -> str | None:
        """Hash a value, or return None if it raises when it is read."""
        try:
            if isinstance(value, Exception):
                value = [type(value).__name__, str(value)]
            return fingerprint(value, self.turn.fingerprint_key)
        except Exception:
            return None

    def _leave_callbacks(self) -> None:
        if self.asker and self.is_timed_before:
            self.asker.callbacks.add(self.dispatched_ns)
        self.started_ns = self.turn.next_call_start()

    def _write(self, status: str, error_type: str | None, result_fingerprint: str | None) -> None:
        record = ToolCallRecord(
            pass_number=self.asker.number if self.asker else None,
            agent=self.agent,
            tool=self.tool.name,
            tool_call_id=self.call_id,
            started_ns=self.started_ns,
            ended_ns=self.ended_ns,
            status=status,
            error_type=error_type,
            args_fingerprint=self.args_fingerprint,
            result_fingerprint=result_fingerprint,
            is_polling=self.tool.name in self.turn.recorder.polling_tools,
        )
        self.turn.tool_calls.append(record)
        self.turn.write(
            "tool",
            self.started_ns,
            self.ended_ns,
            record.columns() | self._content,
            parent=self.asker.span_id if self.asker else None,
            host=self.host_span_id,
        )


def _reports_error(result: object) -> bool:
    try:
        return is_error_result(result)
    except Exception:  # an array under `error` is neither true nor false
        return False
