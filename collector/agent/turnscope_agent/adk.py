"""What the connector needs from ADK that ADK does not make public."""

from google.adk.agents.invocation_context import InvocationContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.models.llm_request import LlmRequest
from google.adk.version import __version__ as installed_version
from google.genai.types import Content

from turnscope_agent.faults import warn_once

NEWEST_TESTED = (2, 17)


def warn_if_untested() -> None:
    if tuple(map(int, installed_version.split(".")[:2])) > NEWEST_TESTED:
        warn_once(
            f"turnscope was tested with google-adk up to {'.'.join(map(str, NEWEST_TESTED))}, and "
            f"{installed_version} is installed. It carries on; upgrade turnscope when you can."
        )


def invocation_of(context: ReadonlyContext) -> InvocationContext:
    """One object for all the callbacks of one agent's run. The public getter makes a copy."""
    # Should ADK rename it, `find_run` reports the fault and the agent goes on.
    return getattr(context, "_invocation_context", None)  # type: ignore[return-value]


def run_token(context: InvocationContext) -> object:
    """An object that each `run_async` call makes anew, and all copies of its context share."""
    return context.agent_states


def runs_in_own_task(context: InvocationContext) -> bool:
    """True under a root LlmAgent or Workflow. Other roots run in the caller's task."""
    return getattr(context, "_event_queue", None) is not None


def is_ready_to_send(request: LlmRequest) -> bool:
    """ADK adds this billing label between the last callback and its own call of the model."""
    return "adk_agent_name" in (request.config.labels or ())


def visible_text(content: Content | None) -> str:
    parts = (content.parts if content else None) or ()
    return "".join(part.text for part in parts if part.text and not part.thought)
