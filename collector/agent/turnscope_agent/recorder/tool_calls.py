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
from turnscope_agent.recorder.charges import Charge
from turnscope_agent.recorder.records import ToolCallRecord
from turnscope_agent.recorder.spending import Account, account
from turnscope_agent.recorder.timing import Stopwatch, utc
from turnscope_agent.recorder.turn import Turn, essential_to
from turnscope_agent.recorder.wrappers import RunTool, watched_tools
from turnscope_core.fingerprints import fingerprint
from turnscope_core.loops.results import ResultFacts, reduce_result, reports_error
from turnscope_core.loops.rule import Step
from turnscope_core.vocabulary import UNRUN_STATUSES

running_call: ContextVar["ToolCall | None"] = ContextVar("running_call", default=None)


class Asker(NamedTuple):
    """The pass that asked for a tool call."""

    number: int
    span_id: int
    callbacks: Stopwatch
    agent_copy: str | None


class Call:
    """A call in progress, of a tool or of an agent's code executor."""

    def __init__(
        self,
        turn: Turn,
        asker: Asker | None,
        agent: str | None,
        name: str,
        arguments: dict[str, Any],
    ) -> None:
        self.turn, self.asker, self.agent, self.name = turn, asker, agent, name
        self.call_id: str | None = None
        self.host_span_id = 0
        self.dispatched_ns = self.started_ns = self.ended_ns = time.time_ns()
        self.args_fingerprint = self._fingerprint(arguments)
        self._arguments = arguments
        self.status: str | None = None  # None while it is open
        self.has_run = False
        # Whether the app has callbacks on either side of it, whose time is then measured.
        self.is_timed_before = self.is_timed_after = False
        self._content = {"content.arguments": turn.captured(arguments)} if turn.captures else {}

    def start(self) -> None:
        self._leave_callbacks()
        self.has_run = True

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
        result_fingerprint = None
        if status != "cancelled":
            result_fingerprint = self._fingerprint(result)
            if self.turn.captures and not isinstance(result, Exception):
                self._content["content.result"] = self.turn.captured(result)
        facts = ResultFacts()
        if status not in ("paused", "cancelled"):
            facts = self._judge(result, result_fingerprint, has_failed=status != "ok")
        self._arguments = {}
        self._write(status, error_type, result_fingerprint, facts)
        if self.asker and self.is_timed_after:
            self.asker.callbacks.start()

    def close(self) -> None:
        self.end("cancelled")

    def pass_closed(self) -> None:
        self.close()

    def _fingerprint(self, value: object) -> str | None:
        """Hash a value, or return None if it raises when it is read."""
        try:
            return fingerprint(_comparable(value), self.turn.fingerprint_key)
        except Exception:
            return None

    def _judge(self, result: object, exact: str | None, *, has_failed: bool) -> ResultFacts:
        """Show the finished call to the loop rule, and return what its span must say for that."""
        turn, asker, facts = self.turn, self.asker, ResultFacts()
        is_polling = self.name in turn.recorder.polling_tools
        if exact:
            result, choices = _comparable(result), turn.recorder.loop_settings.choices(self.name)
            reduced = reduce_result(
                self.name, self._arguments, result, choices, has_failed=has_failed
            )
            facts = reduced.facts(turn.fingerprint_key)
            if not is_polling:
                turn.exchange.add_call(self.name, self._arguments, reduced.masked or result)
        step = Step(
            asker.number if asker else None,
            self.agent,
            self.name,
            self.args_fingerprint,
            exact,
            has_failed,
            *facts,
            duration_ms=(self.ended_ns - self.started_ns) / 1e6,
            agent_copy=asker.agent_copy if asker else None,
        )
        turn.loop_steps.add(step, is_polling=is_polling)
        return facts

    def _leave_callbacks(self) -> None:
        if self.asker and self.is_timed_before:
            self.asker.callbacks.add(self.dispatched_ns)
        self.started_ns = self.turn.next_call_start()

    def _write(
        self,
        status: str,
        error_type: str | None,
        result_fingerprint: str | None,
        facts: ResultFacts,
    ) -> None:
        record = ToolCallRecord(
            pass_number=self.asker.number if self.asker else None,
            agent=self.agent,
            tool=self.name,
            tool_call_id=self.call_id,
            started_ns=self.started_ns,
            ended_ns=self.ended_ns,
            status=status,
            error_type=error_type,
            args_fingerprint=self.args_fingerprint,
            result_fingerprint=result_fingerprint,
            is_polling=self.name in self.turn.recorder.polling_tools,
        )
        self.turn.tool_calls.append(record)
        self._charge_fee(status)
        self.turn.write(
            "tool",
            self.started_ns,
            self.ended_ns,
            record.columns() | facts.columns() | self._content,
            parent=self.asker.span_id if self.asker else None,
            host=self.host_span_id,
        )

    def _charge_fee(self, status: str) -> None:
        """Count the tool's price in the budget and the report. The store works it out itself."""
        prices = self.turn.recorder.prices
        if not (prices and prices.tool_prices) or status in UNRUN_STATUSES:
            return
        if (fee := prices.tool_fee(self.name, utc(self.started_ns).date())) is not None:
            stated = {"reported_cost_usd": fee}
            charge = Charge(self.started_ns, purpose="tool_fee", tool=self.name, details=stated)
            self.turn.charges.append(charge)


class ToolCall(Call):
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
        super().__init__(turn, asker, agent, tool.name, arguments)
        self.tool, self.call_id = tool, context.function_call_id
        self.actions = context.actions
        self.host_span_id = get_current_span().get_span_context().span_id
        # Why the remote agent that it ran failed. Its result holds only that agent's message.
        self.remote_failure: str | None = None
        self._around = around
        # Weak, or it would keep alive the context whose collection ends an abandoned turn.
        self._context = weakref.ref(context)
        watched_tools[context] = self

    async def intercept(self, run: RunTool) -> Any:
        self.start()
        outer_call, outer_account = running_call.get(), account.get()
        running_call.set(self)
        account.set(Account(self.turn, "tool", self.name, self.agent))
        try:
            result = await self._around(self, run)
        except BaseException as error:
            self.raised(error)
            raise
        finally:
            running_call.set(outer_call)
            account.set(outer_account)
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
        elif self.remote_failure or reports_error(result):
            self.end("error", result, self.remote_failure or "TOOL_ERROR")  # ADK's own word for it
        else:
            self.end("ok", result)

    def end(self, status: str, result: Any = None, error_type: str | None = None) -> None:
        if context := self._context():
            watched_tools.pop(context, None)
        super().end(status, result, error_type)


def _comparable(value: object) -> object:
    return f"{type(value).__name__}: {value}" if isinstance(value, Exception) else value
