"""The one way to act on a run, as opposed to recording it."""

from typing import Any, Protocol

from google.adk.agents import BaseAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.invocation_context import InvocationContext
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai.types import Content

from turnscope_agent.recorder.passes import Pass
from turnscope_agent.recorder.tool_calls import ToolCall
from turnscope_agent.recorder.wrappers import AroundModel, AroundTool

REPLY_KEY = "turnscope"  # in the `custom_metadata` of a reply by which an interceptor ends a turn


class Interceptor(Protocol):
    """Each run has one. It is told of each step after the recorder, and its errors end the run.

    A method that returns a value supplies it in place of that step, as a plugin's callback does.
    By default each lets the step go ahead.
    """

    async def on_message(self, context: InvocationContext, message: Content) -> Content | None:
        """See the user's message before it is stored."""
        return None

    async def before_run(self, context: InvocationContext) -> Content | None:
        return None

    async def before_agent(self, agent: BaseAgent, context: CallbackContext) -> Content | None:
        return None

    async def after_agent(self, agent: BaseAgent, context: InvocationContext) -> None:
        return None

    def before_model(
        self, begun: Pass | None, context: CallbackContext, request: LlmRequest
    ) -> LlmResponse | None:
        """See a request before it is sent. `begun` is None if the recorder has failed."""
        return None

    def around_model(self, current: Pass) -> AroundModel | None:
        """What stands between ADK and the model. Each call that it makes is an attempt."""
        return None

    def after_model(self, context: InvocationContext) -> None:
        return None

    def may_withhold_output(self, agent: str) -> bool:
        """Whether `around_model` may hold output back, and so captures it itself."""
        return False

    def before_tool(self, call: ToolCall | None) -> dict[str, Any] | None:
        """See a tool call before it runs. `call` is None if the recorder has failed."""
        return None

    def around_tool(self, call: ToolCall) -> AroundTool | None:
        return None

    async def on_event(self, context: InvocationContext, event: Event) -> None:
        """May change the event in place. This alone comes before the recorder reads it."""
        return

    def imposed_outcome(self, error: Exception | None = None) -> str | None:
        """The turn's outcome if the interceptor has ended it. `error` is what the run raised."""
        return None


class PassThrough(Interceptor):
    """The interceptor of a run that is only observed."""


def is_imposed_reply(event: Event) -> bool:
    return REPLY_KEY in (event.custom_metadata or {})
