"""Brings one run to a clean end once its turn is halted.

A reply in the model's place ends one agent and nothing more: such replies count against no limit,
so a loop around that agent would spin for ever. Each step here is for what outlasts the one before.

1. The first agent to ask the model gets the reply, which escalates and so ends LoopAgents.
2. Agents that ask or start after that end in silence.
3. Under a Workflow the node is cancelled, which the Runner takes as the end of the run.
4. An agent that starts again is in some other loop: it replies and escalates once more.
5. If it starts yet again the run is aborted or, where ADK cannot do that, an error is raised.
"""

import asyncio
from collections import Counter
from typing import TYPE_CHECKING

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.invocation_context import InvocationContext
from google.adk.events import Event, EventActions
from google.adk.models.llm_response import LlmResponse
from google.genai.types import Content, Part

from turnscope_collector.connector.adk import invocation_of, runs_in_own_task, visible_text
from turnscope_collector.errors import TurnscopeError
from turnscope_collector.guards.limits import Halt

if TYPE_CHECKING:
    from turnscope_collector.connector.runs import Run

METADATA_KEY = "turnscope"


class WindDown:
    def __init__(self, run: "Run") -> None:
        self.has_replied = False
        self._is_inner = run.caller is not None
        self._is_workflow = not isinstance(run.root, BaseAgent)
        self._starts: Counter[str] = Counter()

    def reply(self, halt: Halt, agent: object, actions: EventActions) -> LlmResponse:
        """In place of the model's response."""
        if self.has_replied:
            return LlmResponse()
        self.has_replied = actions.escalate = True
        marked = LlmResponse(custom_metadata=_metadata(halt))
        if not getattr(agent, "output_schema", None):
            marked.content = say(halt.reply)
        elif self._is_inner:  # an AgentTool would parse text, but hands on an error's message
            marked.error_code, marked.error_message = "TURN_STOPPED", halt.reply
        else:  # the agent would parse text, so `finish_event` adds it afterwards
            marked.content = Content(role="model", parts=[])
        return marked

    def finish_event(self, halt: Halt, event: Event) -> bool:
        """Complete and mark the event if it is the guard's reply. True if it is."""
        if METADATA_KEY in (event.custom_metadata or {}):
            if event.content and not event.content.parts:
                event.content = say(halt.reply)
        elif visible_text(event.content) == halt.reply:
            mark(event, halt)
        else:
            return False
        return True

    def before_agent(
        self, halt: Halt, agent: BaseAgent, context: CallbackContext
    ) -> Content | None:
        invocation = invocation_of(context)
        if self.has_replied:
            self._end_workflow(agent, invocation)
            self._starts[agent.name] += 1
            if self._starts[agent.name] == 1:
                invocation.end_invocation = True  # this agent's own copy
                return None
            if self._starts[agent.name] > 2:
                _force_end(halt, invocation, has_tried=self._starts[agent.name] > 3)
        elif isinstance(agent, LlmAgent) or self._is_workflow:
            return None  # it replies when it asks the model
        self.has_replied = context.actions.escalate = True
        return say(halt.reply)

    def after_agent(self, agent: BaseAgent, context: InvocationContext) -> None:
        if self.has_replied:
            self._end_workflow(agent, context)

    def _end_workflow(self, agent: BaseAgent, context: InvocationContext) -> None:
        """Else the next nodes would take the reply for a result."""
        if self._is_workflow and agent.parent_agent is None and runs_in_own_task(context):
            raise asyncio.CancelledError


def say(text: str) -> Content:
    return Content(role="model", parts=[Part(text=text)])


def mark(event: Event, halt: Halt) -> None:
    event.custom_metadata = (event.custom_metadata or {}) | _metadata(halt)


def _metadata(halt: Halt) -> dict[str, dict[str, str]]:
    return {METADATA_KEY: {"guard": halt.guard, "verdict": halt.verdict}}


def _force_end(halt: Halt, context: InvocationContext, *, has_tried: bool) -> None:
    if runs_in_own_task(context) and not has_tried:
        raise asyncio.CancelledError
    if has_tried:
        raise TurnscopeError(
            f"The guard {halt.guard} ended this turn, but a loop kept starting agents. Make that "
            "loop end on an event whose `actions.escalate` is set."
        )
    context.abort()
