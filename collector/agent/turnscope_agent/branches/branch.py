"""One branch of a fan-out, whose failure becomes state instead of cancelling its siblings."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any, Literal

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.agents.context import Context
from google.adk.agents.invocation_context import InvocationContext, LlmCallsLimitExceededError
from google.adk.events.event import Event
from google.adk.events.event_actions import EventActions
from google.adk.workflow import BaseNode, FunctionNode, node

from turnscope_agent import adk
from turnscope_agent.adk import Events
from turnscope_agent.adk import checks as adk_checks
from turnscope_agent.branches import state
from turnscope_agent.branches.clock import Clock
from turnscope_agent.branches.progress import Ending, Progress
from turnscope_agent.branches.relay import CancelledInside, Relay
from turnscope_agent.branches.upstream import CircuitOpenError, Upstream, require_seconds
from turnscope_agent.recorder.current_turn import is_stopped, record_branch
from turnscope_agent.recorder.interceptor import is_imposed_reply
from turnscope_core.errors import TurnscopeError

logger = logging.getLogger("turnscope.branches")


class GuardedBranch(adk.CustomAgent):
    """Wraps an agent for a ParallelAgent, or an agent or a function for a Workflow fan-out.

    It writes the result to the state's `<output_key>`, how it ended to `status_<output_key>`, and
    the class of its error to `error_<output_key>`.
    """

    output_key: str
    rerun_on_resume: bool = True
    _timeout: float | None = None  # ADK's own field `timeout` would fail the whole Workflow
    _idle_timeout: float | None = None
    _upstream: Upstream | None = None
    _on_escalate: str = "contain"
    _function: FunctionNode | None = None

    def __init__(
        self,
        agent: BaseAgent | FunctionNode | Callable[..., Any],
        *,
        output_key: str | None = None,
        timeout: float | None = None,
        idle_timeout: float | None = None,
        upstream: Upstream | None = None,
        on_escalate: Literal["contain", "propagate"] = "contain",
        name: str | None = None,
    ) -> None:
        if unmet := adk_checks.missing(lambda each: each.ability is adk.Ability.RUN_BRANCHES):
            raise TurnscopeError(f"GuardedBranch cannot run: {adk_checks.explain(unmet)}")
        inner = node(agent) if callable(agent) and not isinstance(agent, BaseNode) else agent
        if not isinstance(inner, BaseAgent | FunctionNode):
            raise TurnscopeError(
                f"GuardedBranch cannot run a {type(agent).__name__}. Give an agent or a function."
            )
        key = output_key or getattr(inner, "output_key", None)
        if not key or not isinstance(key, str):
            raise TurnscopeError(
                f"The branch of {inner.name} has nowhere to put its result. Give `output_key`."
            )
        for label, seconds in (("timeout", timeout), ("idle_timeout", idle_timeout)):
            if seconds is not None:
                require_seconds(label, seconds)
        if on_escalate not in ("contain", "propagate"):
            raise TurnscopeError(f"`on_escalate` is {on_escalate!r}. Use contain or propagate.")
        if upstream is not None and not isinstance(upstream, Upstream):
            raise TurnscopeError("`upstream` must be an Upstream that the branches share.")
        fields: dict[str, Any] = {
            "name": name or f"{inner.name}_branch",
            "description": inner.description,
            "output_key": key,
            "sub_agents": [inner] if isinstance(inner, BaseAgent) else [],
        }
        super().__init__(**fields)
        self._timeout, self._idle_timeout = timeout, idle_timeout
        self._upstream, self._on_escalate = upstream, on_escalate
        self._function = None if isinstance(inner, BaseAgent) else inner

    def __setattr__(self, name: str, value: Any) -> None:
        # The only moment at which a child sees its ParallelAgent being built.
        if name == "parent_agent" and value is not None:
            if self._function:
                raise TurnscopeError(
                    f"{self.name} wraps a function, which only a Workflow can run. "
                    f"Wrap an agent, or make {value.name} a Workflow."
                )
            for sibling in value.sub_agents:
                key = getattr(sibling, "output_key", None)
                if key == self.output_key and sibling.name != self.name:
                    raise self._shared_key_error(sibling.name)
        super().__setattr__(name, value)

    @property
    def _inner(self) -> BaseNode:
        return self._function or self.sub_agents[0]

    async def _run_as_agent(self, ctx: InvocationContext) -> Events:
        async with aclosing(self._guard(ctx, self.sub_agents[0].run_async(ctx))) as events:
            async for event in events:
                yield event
        if ctx.is_resumable and state.current_status(ctx, self.output_key) != state.PAUSED:
            # Else a sibling's resume would clear this result and run the branch again.
            ctx.set_agent_state(self.name, end_of_agent=True)
            yield self._agent_state_event(ctx)

    async def _run_as_node(self, ctx: Context, node_input: Any) -> Events:
        """Run as a Workflow's node: hand on the input, and give the result as the output."""
        inner = _as_node(self._inner).run(ctx=ctx, node_input=node_input)
        async with aclosing(self._guard(ctx.get_invocation_context(), inner)) as events:
            async for event in events:
                ctx.event_author = event.author or self._inner.name
                # The agent's pending write to the key would overrule the branch's.
                ctx.actions.state_delta.pop(self.output_key, None)
                written = event.actions.state_delta
                status = written.get(state.status_key(self.output_key))
                if event.author == self.name and status not in (state.RUNNING, state.PAUSED):
                    event.output = written[self.output_key]
                yield event

    async def _guard(self, ctx: InvocationContext, inner: Events) -> Events:
        key = self.output_key
        is_resumed = state.current_status(ctx, key) == state.PAUSED
        kept = ctx.session.state.get(key, "") if is_resumed else ""
        yield self._event(ctx, state.delta(key, state.RUNNING, result=kept))
        # Checked once that event is stored, so that the later of two racing branches sees both.
        for author, status in state.statuses(ctx, key):
            if status == state.RUNNING and author != self.name:
                raise self._shared_key_error(author)

        progress = Progress(key, self.sub_agents[0] if self.sub_agents else None)
        ending, start_ns = Ending("cancelled"), time.time_ns()
        try:
            async with aclosing(self._run_inner(ctx, inner, progress)) as steps:
                async for step in steps:
                    if isinstance(step, Ending):
                        ending = step
                    else:
                        yield step
        finally:
            if ending.status != state.PAUSED:  # the run that resumes it will have the ending
                record_branch(
                    ctx,
                    branch=key,
                    agent=self._inner.name,
                    upstream=self._upstream.name if self._upstream else None,
                    status=ending.status,
                    error_type=ending.error_type,
                    start_ns=start_ns,
                    end_ns=time.time_ns(),
                )

        if ending.status == state.PAUSED:
            yield self._event(ctx, {state.status_key(key): state.PAUSED})
            return
        if ending.status != state.OK:
            logger.warning("The branch %s ended as %s (%s).", key, ending.status, ending.error_type)
            for answer in progress.unanswered_calls(ending.error_type):
                yield answer
        changes = state.delta(key, ending.status, result=ending.result, error=ending.error_type)
        escalates = ending.status == "escalated" and self._on_escalate == "propagate"
        yield self._event(ctx, changes, escalate=escalates or None)

    async def _run_inner(
        self, ctx: InvocationContext, inner: Events, progress: Progress
    ) -> AsyncGenerator[Event | Ending, None]:
        """Yield the agent's events, then how it ended."""
        began, gate = time.monotonic(), self._upstream and self._upstream._gate
        try:
            ticket = await gate.enter(self._timeout) if gate else None
        except (CircuitOpenError, TimeoutError) as error:
            is_timeout = isinstance(error, TimeoutError)
            yield Ending("timeout" if is_timeout else "circuit_open", type(error).__name__)
            return
        clock = Clock(self._timeout, self._idle_timeout, queued=time.monotonic() - began)
        relay, ending = Relay(inner), Ending("cancelled")
        try:
            while not progress.has_escalated:
                try:
                    event = await clock.next(relay)
                except Exception as error:
                    ending = self._contain(ctx, error)
                    break
                if event is None:
                    ending = progress.ending() if relay.is_finished else clock.timed_out()
                    break
                yield (passed_on := progress.read(event))
                # A check replaces text that it rejects in place, on the event's way to the caller.
                progress.is_stopped |= is_imposed_reply(passed_on)
            else:
                ending = Ending("escalated", "Escalation")
            if progress.is_stopped or (ending.status != state.OK and is_stopped(ctx)):
                ending = Ending("cancelled")
        finally:
            try:
                await relay.close()
            finally:
                if gate and ticket:
                    gate.leave(ticket, ending.is_upstream_healthy)
        yield ending

    def _contain(self, ctx: InvocationContext, error: Exception) -> Ending:
        cause = asyncio.CancelledError() if isinstance(error, CancelledInside) else error
        # Containing the end of the turn would let a loop around this branch spin for ever.
        is_refusal = any(isinstance(each, TurnscopeError) for each in (error, error.__cause__))
        if is_stopped(ctx) or is_refusal or isinstance(error, LlmCallsLimitExceededError):
            raise cause
        logger.debug("The branch %s raised.", self.output_key, exc_info=error)
        return Ending("error", type(cause).__name__, is_upstream_healthy=False)

    def _event(self, ctx: InvocationContext, delta: dict[str, Any], **actions: Any) -> Event:
        return Event(
            invocation_id=ctx.invocation_id,
            author=self.name,
            branch=ctx.branch,
            actions=EventActions(state_delta=delta, **actions),
        )

    def _shared_key_error(self, other: str) -> TurnscopeError:
        return TurnscopeError(
            f"{self.name} and {other} both write the output key {self.output_key!r}, so one "
            "would overwrite the other. Give each its own `output_key`."
        )


def _as_node(inner: BaseNode) -> BaseNode:
    """What a Workflow makes of an agent: it has no parent, and replies once to the node's input."""
    if not isinstance(inner, BaseAgent):
        return inner
    changes: dict[str, Any] = {"parent_agent": None}
    if isinstance(inner, LlmAgent) and inner.mode in (None, "single_turn"):
        changes["mode"] = "single_turn"
        if "include_contents" not in inner.model_fields_set:
            changes["include_contents"] = "none"
    return inner.model_copy(update=changes)
