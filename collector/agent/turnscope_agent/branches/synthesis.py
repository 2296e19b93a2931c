"""Decides whether enough branches succeeded for an answer to be written from them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from google.adk.agents.context import Context
from google.genai import types

from turnscope_agent.branches import state
from turnscope_agent.branches.branch import GuardedBranch
from turnscope_agent.recorder.current_turn import is_stopped, record_check
from turnscope_core.errors import TurnscopeError

FALLBACK_REPLY = (
    "I could not reach enough sources for a reliable answer. "
    "Answered: {sources}. Unavailable: {missing}. Please try again later."
)


def quorum(
    branches: Iterable[GuardedBranch | str],
    *,
    minimum: int | None = None,
    fallback_reply: str = FALLBACK_REPLY,
) -> Callable[[Context], types.Content | None]:
    """A `before_agent_callback` for the agent that combines the branches' results.

    With fewer than `minimum` successes (by default, a majority) it skips that agent and replies
    with `fallback_reply`, in which `{sources}` and `{missing}` name the output keys. Either way it
    puts those names in the state, as `quorum_sources` and `quorum_missing`.
    """
    listed = [] if isinstance(branches, str | GuardedBranch) else branches
    keys = tuple(each.output_key if isinstance(each, GuardedBranch) else each for each in listed)
    if not keys or not all(isinstance(key, str) for key in keys):
        raise TurnscopeError("quorum needs a list of GuardedBranch objects or their output keys.")
    if repeated := next((key for key in keys if keys.count(key) > 1), None):
        raise TurnscopeError(
            f"Two branches have the output key {repeated!r}. Give each its own `output_key`."
        )
    if minimum is None:
        minimum = len(keys) // 2 + 1
    if not isinstance(minimum, int) or not 1 <= minimum <= len(keys):
        raise TurnscopeError(f"`minimum` is {minimum!r}. Give a number from 1 to {len(keys)}.")
    if not isinstance(fallback_reply, str) or not fallback_reply.strip():
        raise TurnscopeError("`fallback_reply` must be the text of a reply.")
    return _Quorum(keys, minimum, fallback_reply)


@dataclass(frozen=True)
class _Quorum:
    keys: tuple[str, ...]
    minimum: int
    fallback_reply: str

    def __call__(self, callback_context: Context) -> types.Content | None:
        ctx = callback_context.get_invocation_context()
        if is_stopped(ctx):  # the guard's reply is the last word
            return None
        statuses = {key: state.current_status(ctx, key) for key in self.keys}
        sources = [key for key, status in statuses.items() if status == state.OK]
        missing = [key for key in self.keys if key not in sources]
        written = {"quorum_sources": ", ".join(sources), "quorum_missing": ", ".join(missing)}
        for key in missing:
            if statuses[key] is None:  # it did not run, so what the state holds is stale
                written |= state.delta(key, state.SKIPPED)
        callback_context.state.update(written)
        is_met = len(sources) >= self.minimum
        record_check(
            ctx,
            name="quorum",
            stage="quorum",
            verdict="allow" if is_met else "respond",
            reason=f"{len(sources)}_of_{len(self.keys)}",
            agent=callback_context.agent_name,
        )
        if is_met:
            return None
        reply = self.fallback_reply.replace("{sources}", written["quorum_sources"] or "none")
        reply = reply.replace("{missing}", written["quorum_missing"])
        if output_key := getattr(ctx.agent, "output_key", None):  # else the last turn's answer
            callback_context.state[output_key] = reply
        return types.Content(role="model", parts=[types.Part(text=reply)])
