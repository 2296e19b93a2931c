"""For code that runs inside a turn, given its context. Without a connector, these do nothing."""

from collections.abc import Callable
from contextvars import ContextVar

from google.adk.agents.invocation_context import InvocationContext

from turnscope_agent.faults import contained
from turnscope_agent.recorder.open_runs import find_run

# Told of each chunk that an interceptor holds back, since no event shows the model at work.
held_chunk_listeners: ContextVar[tuple[Callable[[], None], ...]] = ContextVar("held", default=())


def record_check(
    context: InvocationContext,
    *,
    name: str,
    stage: str,
    verdict: str,
    reason: str | None = None,
    agent: str | None = None,
) -> None:
    """Add a row to `checks` and to the TurnReport."""
    if run := find_run(context):
        contained(run.turn.add_check)(name, stage, verdict, agent=agent, reason=reason)


def record_branch(
    context: InvocationContext,
    *,
    branch: str,
    status: str,
    start_ns: int,
    end_ns: int,
    agent: str | None = None,
    upstream: str | None = None,
    error_type: str | None = None,
) -> None:
    """Add a row to `branches` and to the TurnReport."""
    if run := find_run(context):
        if status != "ok":
            run.ending.failure_handled()
        contained(run.turn.add_branch)(
            start_ns,
            end_ns,
            branch=branch,
            agent=agent,
            upstream=upstream,
            status=status,
            error_type=error_type,
        )


def is_stopped(context: InvocationContext) -> bool:
    """Whether an interceptor has ended this turn, in which case no branch may keep it going."""
    run = find_run(context)
    return bool(run and run.interceptor.imposed_outcome())
