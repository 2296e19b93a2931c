"""The three state keys that a branch writes, and reading them for the current turn alone."""

from collections.abc import Iterator
from typing import Any

from google.adk.agents.invocation_context import InvocationContext

OK = "ok"
RUNNING = "running"
PAUSED = "paused"
SKIPPED = "skipped"


def status_key(key: str) -> str:
    return _beside(key, "status_")


def delta(key: str, status: str, *, result: Any = "", error: str | None = None) -> dict[str, Any]:
    """Return the change of state that gives a branch's result, status and error."""
    # Empty text stands for nothing, so that an instruction's `{key}` always renders.
    return {key: result, status_key(key): status, _beside(key, "error_"): error or ""}


def statuses(ctx: InvocationContext, key: str) -> Iterator[tuple[str, str]]:
    """Who wrote which status in this turn, newest first. The state may hold an earlier turn's."""
    name = status_key(key)
    for event in reversed(ctx.session.events):
        if event.invocation_id == ctx.invocation_id and name in event.actions.state_delta:
            yield event.author, str(event.actions.state_delta[name])


def current_status(ctx: InvocationContext, key: str) -> str | None:
    return next((status for _, status in statuses(ctx, key)), None)


def _beside(key: str, prefix: str) -> str:
    """Name the key that goes with an output key: `temp:web` gives `status_web`."""
    # A status belongs to the session, whatever the scope of the result.
    return prefix + key.rpartition(":")[2]
