"""One dispatched tool call, from the first callback to its span."""

import time
import weakref
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from opentelemetry.trace import get_current_span

from turnscope_agent.faults import contained
from turnscope_agent.recorder.wrappers import RunTool, watched_tools
from turnscope_core.fingerprints import fingerprint
from turnscope_core.loops import Call
from turnscope_core.vocabulary import is_error_result

if TYPE_CHECKING:
    from turnscope_agent.recorder.passes import Pass
    from turnscope_agent.recorder.turn import Turn

# A run that begins inside a tool, as an AgentTool's does, belongs to that tool's turn.
running_call: ContextVar["ToolCall | None"] = ContextVar("running_call", default=None)


class ToolCall:
    def __init__(
        self,
        turn: "Turn",
        asker: "Pass | None",
        agent: str | None,
        tool: BaseTool,
        arguments: dict[str, Any],
        context: ToolContext,
    ) -> None:
        self.turn, self.asker, self.agent, self.tool = turn, asker, agent, tool
        self.call_id = context.function_call_id
        self.host_span_id = get_current_span().get_span_context().span_id
        self.dispatched_ns = self.started_ns = self.ended_ns = time.time_ns()
        self.args_fingerprint = self._fingerprint(arguments)
        self.result_fingerprint: str | None = None
        self.is_polling = tool.name in turn.recorder.polling_tools
        self.status: str | None = None  # None while it is open
        self.error_type: str | None = None
        self.has_run = False
        # Whether the app has callbacks on either side of it, whose time is then measured.
        self.is_timed_before = self.is_timed_after = False
        # A guard that stands between ADK and the tool.
        self.guard: Callable[[RunTool], Awaitable[Any]] | None = None
        # Weak, or it would keep alive the context whose collection ends an abandoned turn.
        self._context = weakref.ref(context)
        self._columns = {"content.arguments": turn.captured(arguments)} if turn.captures else {}
        watched_tools[context] = self

    async def intercept(self, run: RunTool) -> Any:
        self._leave_callbacks()
        self.has_run = True
        outer_call = running_call.get()
        running_call.set(self)
        try:
            result = await (self.guard(run) if self.guard else run())
        except BaseException as error:
            self.raised(error)
            raise
        finally:
            running_call.set(outer_call)
        self.returned(result)
        return result

    @contained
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

    @contained
    def raised(self, error: BaseException) -> None:
        if self.status:
            return
        if isinstance(error, Exception):
            self._columns["content.error_message"] = self.turn.captured(error)
            self.end("error", error, type(error).__name__)
        else:
            # A node that waits for the user unwinds the tool that runs it.
            self.end("paused" if type(error).__name__ == "NodeInterruptedError" else "cancelled")

    @contained
    def end(self, status: str, result: Any = None, error_type: str | None = None) -> None:
        if self.status:
            return
        self.status, self.error_type = status, error_type
        self.turn.open_calls.discard(self)
        if not self.has_run:
            self._leave_callbacks()
        self.ended_ns = max(self.started_ns, time.time_ns())
        if context := self._context():
            watched_tools.pop(context, None)
        if status != "cancelled":
            self.result_fingerprint = self._fingerprint(result)
            if self.turn.captures and not isinstance(result, Exception):
                self._columns["content.result"] = self.turn.captured(result)
        self._write()
        if self.asker and self.is_timed_after:
            self.asker.callbacks_begin()

    def for_loop_rule(self) -> Call | None:
        """None for a call that has no result to compare."""
        if self.status in (None, "paused", "cancelled"):
            return None
        return Call(
            pass_index=self.asker.index if self.asker else None,
            agent=self.agent,
            tool=self.tool.name,
            args_fingerprint=self.args_fingerprint,
            result_fingerprint=self.result_fingerprint,
            failed=self.status != "ok",
            is_polling=self.is_polling,
        )

    def _fingerprint(self, value: object) -> str | None:
        """Unknown for an object of the app's that raises when it is read."""
        try:
            if isinstance(value, Exception):
                value = [type(value).__name__, str(value)]
            return fingerprint(value, self.turn.fingerprint_key)
        except Exception:
            return None

    def _leave_callbacks(self) -> None:
        if self.asker and self.is_timed_before:
            self.asker.add_callback_time(self.dispatched_ns)
        self.started_ns = self.turn.next_call_start()

    def _write(self) -> None:
        columns = {
            "agent": self.agent,
            "tool": self.tool.name,
            "tool_call_id": self.call_id,
            "status": self.status,
            "error_type": self.error_type,
            "args_fingerprint": self.args_fingerprint,
            "result_fingerprint": self.result_fingerprint,
            "is_polling": self.is_polling or None,
            **self._columns,
        }
        self.turn.tool_calls.append(self)
        self.turn.write(
            "tool",
            self.started_ns,
            self.ended_ns,
            columns,
            parent=self.asker.span_id if self.asker else None,
            host=self.host_span_id,
        )


def _reports_error(result: object) -> bool:
    try:
        return is_error_result(result)
    except Exception:  # an array under `error` is neither true nor false
        return False
