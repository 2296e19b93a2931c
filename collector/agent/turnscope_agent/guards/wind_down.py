"""Brings one run to a clean end once its turn is halted.

A reply in the model's place ends one agent and nothing more: such replies count against no limit,
so a loop around that agent would spin for ever. Each step here is for what outlasts the one before.

1. The first agent to ask the model gets the reply, which escalates and so ends LoopAgents.
2. Agents that ask or start after that end in silence.
3. Under a Workflow the node is cancelled, which the Runner takes as the end of the run.
4. An agent that starts in a loop escalates again, in an event with no text.
5. If it starts yet again the run is aborted or, where ADK cannot do that, an error is raised.

A cycle of function nodes has no callback but its events, so one of those carries the reply.
"""

import asyncio
import time
from collections import Counter, defaultdict
from typing import NoReturn

from google.adk.agents import BaseAgent, LlmAgent, LoopAgent, ParallelAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.invocation_context import InvocationContext
from google.adk.events import Event, EventActions
from google.adk.models.llm_response import LlmResponse
from google.genai.types import Content, Part

from turnscope_agent.adk import (
    invocation_of,
    is_in_parallel_worker,
    node_names,
    runs_in_own_task,
    visible_text,
)
from turnscope_agent.guards.coverage import require_checks
from turnscope_agent.guards.limits import Halt, TurnGuard
from turnscope_agent.recorder.interceptor import REPLY_KEY, is_imposed_reply
from turnscope_agent.recorder.runs import Run
from turnscope_agent.recorder.tool_calls import running_call
from turnscope_core.errors import TurnscopeError

_SIBLING_SECONDS = 30


class WindDown:
    def __init__(self, run: Run, guard: TurnGuard) -> None:
        self.has_replied = False
        self._run, self._guard = run, guard
        self._is_workflow = not isinstance(run.root, BaseAgent)
        self._starts: Counter[str] = Counter()
        self._late_runs: defaultdict[str, set[str]] = defaultdict(set)  # by node

    def reply(self, halt: Halt, agent: object, actions: EventActions) -> LlmResponse:
        """Return the response that takes the place of the model's."""
        if self.has_replied:
            return LlmResponse()
        self.has_replied = True
        _escalate(agent, actions)
        marked = LlmResponse(custom_metadata=_metadata(halt))
        if not (isinstance(agent, LlmAgent) and agent.output_schema):
            marked.content = say(halt.reply)
        elif self._run.caller:  # an AgentTool would parse text, but hands on an error's message
            marked.error_code, marked.error_message = "TURN_STOPPED", halt.reply
        else:  # the agent would parse text, so `finish_event` adds it afterwards
            marked.content = Content(role="model", parts=[])
        return marked

    def finish_event(self, halt: Halt, event: Event) -> bool:
        """Complete and mark the event if it is the guard's reply. True if it is."""
        if is_imposed_reply(event):
            if event.content and not event.content.parts:
                event.content = say(halt.reply)
        elif event.content and not event.content.parts:
            event.content = None
        elif visible_text(event.content) == halt.reply:
            mark(event, halt)
        else:
            return False
        return True

    async def before_agent(
        self, halt: Halt, agent: BaseAgent, context: CallbackContext
    ) -> Content | None:
        if not self.has_replied:
            if isinstance(agent, LlmAgent) or self._is_workflow:
                return None  # it replies when it asks the model
            self.has_replied = True
            _escalate(agent, context.actions)
            return say(halt.reply)
        invocation = invocation_of(context)
        await self._end_workflow(agent, invocation)
        self._starts[agent.name] += 1
        if (starts := self._starts[agent.name]) > 2:
            self._force_end(halt, invocation, has_tried=starts > 3)
        if starts > 1 or isinstance(agent.parent_agent, LoopAgent):
            context.actions.escalate = True
        elif all(each is require_checks for each in agent.canonical_before_agent_callbacks):
            invocation.end_invocation = True  # on this agent's own copy
            return None
        # Only content makes an event, and keeps the app's callbacks from running on missing state.
        return Content(role="model", parts=[])

    async def after_agent(self, agent: BaseAgent, context: InvocationContext) -> None:
        if self.has_replied and not self._run.interruption():
            await self._end_workflow(agent, context)

    def break_cycle(self, context: InvocationContext, event: Event) -> None:
        """Steps in once a node has run twice since the turn's time was up, or it was halted."""
        left = self._guard.seconds_left
        is_late = self._guard.halt or (left is not None and left <= 0)
        if not (is_late and self._is_workflow and event.node_info.path) or event.partial:
            return
        node = "/".join(node_names(event.node_info.path))
        if is_in_parallel_worker(event.node_info.path):
            return  # its runs are side by side, and as many as its items
        (runs := self._late_runs[node]).add(event.node_info.path)
        if len(runs) < 2:
            return
        self._guard.check_time(event.author)
        if not (halt := self._guard.halt):
            return
        if not self.has_replied:
            self.has_replied = True
            event.content, event.output = say(halt.reply), None
            mark(event, halt)
        elif len(runs) > 3:
            self._raise(halt, "Make its nodes route out of the cycle.")
        else:
            context.abort()

    async def _end_workflow(self, agent: BaseAgent, context: InvocationContext) -> None:
        """Cancel the Workflow, or its next nodes would take the guard's reply for a result."""
        is_node = agent.parent_agent is None and running_call.get() is self._run.caller
        if self._is_workflow and is_node and runs_in_own_task(context):
            # Cancelling one node cancels its siblings, so let their tools finish first.
            deadline = time.monotonic() + _SIBLING_SECONDS
            while self._run.calls.has_open_passes() and time.monotonic() < deadline:
                await asyncio.sleep(0.01)
            raise asyncio.CancelledError

    def _force_end(self, halt: Halt, context: InvocationContext, *, has_tried: bool) -> None:
        if has_tried:
            self._raise(halt, "Make that loop end on an event whose `actions.escalate` is set.")
        if runs_in_own_task(context):
            raise asyncio.CancelledError
        context.abort()

    def _raise(self, halt: Halt, advice: str) -> NoReturn:
        self._guard.has_raised = True
        raise TurnscopeError(
            f"The guard {halt.guard} ended this turn, but a loop went on. {advice}"
        )


def _escalate(agent: object, actions: EventActions) -> None:
    # A ParallelAgent would cancel its other agents in the middle of their tools.
    if not (isinstance(agent, BaseAgent) and isinstance(agent.parent_agent, ParallelAgent)):
        actions.escalate = True


def say(text: str) -> Content:
    return Content(role="model", parts=[Part(text=text)])


def mark(event: Event, halt: Halt) -> None:
    event.custom_metadata = (event.custom_metadata or {}) | _metadata(halt)


def _metadata(halt: Halt) -> dict[str, dict[str, str]]:
    return {REPLY_KEY: {"guard": halt.guard, "verdict": halt.verdict}}
