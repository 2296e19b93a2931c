"""Decides when a turn must end: its budget, and the loop rule. One for the whole turn."""

import time
from collections import Counter
from dataclasses import dataclass

from turnscope_agent.faults import warn_once
from turnscope_agent.guards.budget import for_tool
from turnscope_agent.guards.policy import Policy
from turnscope_agent.guards.requirements import guards_needing
from turnscope_agent.recorder.charges import Charge
from turnscope_agent.recorder.passes import Pass
from turnscope_agent.recorder.summary import cost_of
from turnscope_agent.recorder.tool_calls import ToolCall
from turnscope_agent.recorder.turn import Turn
from turnscope_core.loops.rule import Loop
from turnscope_core.text import dollars


@dataclass(frozen=True)
class Halt:
    """A guard's decision to end the turn with `reply`."""

    guard: str
    verdict: str
    outcome: str
    reply: str


class TurnGuard:
    def __init__(self, turn: Turn, policy: Policy) -> None:
        self.halt: Halt | None = None
        self.has_raised = False  # as the only way left to end the turn
        self._turn, self._policy, self._budget = turn, policy, policy.budget
        self._began = time.monotonic()
        self._dispatched: Counter[str] = Counter()
        self._looping: dict[str | None, Loop] = {}  # by agent, until that is acted on
        self._nudged: set[str] = set()

    @property
    def seconds_left(self) -> float | None:
        limit = self._budget.max_seconds
        return None if limit is None else limit - (time.monotonic() - self._began)

    def before_pass(self, agent: str, candidate: Pass | None) -> str | None:
        """Halt the turn if it may not ask the model again. Otherwise, any nudge to send."""
        self.check_recorder(agent)
        if self.halt:
            return None
        if self._policy.on_loop != "observe":
            self._looping |= self._turn.loop_steps.take_evidence()
        if self._looping and self._policy.on_loop == "stop":
            looping_agent, loop = next(iter(self._looping.items()))
            self._stop("loop", "loop", looping_agent, _reason(loop))
        elif agent in self._looping and agent in self._nudged:
            self._stop("loop", "loop", agent, _reason(self._looping[agent]))
        # Parallel agents' passes count from the moment that they are let through.
        others = sum(each is not candidate for each in self._turn.open_passes.values())
        if (limit := self._budget.max_passes) and len(self._turn.passes) + others >= limit:
            self._stop("max_passes", "budget", agent, f"{limit:,} passes")
        self.check_spending(agent)
        if self.halt or agent not in self._looping:
            return None
        loop = self._looping.pop(agent)
        self._nudged.add(agent)
        span_id = candidate.span_id if candidate else None
        self._turn.add_check(
            "loop", "loop", "nudge", agent=agent, reason=_reason(loop), pass_span_id=span_id
        )
        return _nudge(loop)

    def before_tool(self, call: ToolCall) -> None:
        tool = call.tool.name
        self._dispatched[tool] += 1
        limit = for_tool(self._budget.max_calls_per_tool, tool)
        if limit and self._dispatched[tool] > limit:
            self._stop("max_calls_per_tool", "budget", call.agent, f"{limit:,} calls to {tool}")
        self.check_time(call.agent)

    def check_recorder(self, agent: str | None) -> None:
        """Halt the turn if a fault of the recorder has left one of its guards unable to apply."""
        if self.halt or not self._turn.lost_abilities:
            return
        if guards := guards_needing(self._turn.lost_abilities, self._policy):
            warn_once(
                f"turnscope stopped a turn, because {guards[0].setting} could not apply after the "
                "fault that is logged above."
            )
            self._stop(guards[0].name, guards[0].stage, agent, "could not apply", status="error")

    def check_spending(self, agent: str) -> None:
        charges, prices = self._turn.charges, self._turn.recorder.prices
        if limit := self._budget.max_tokens:
            used = sum((each.input_tokens or 0) + (each.output_tokens or 0) for each in charges)
            if used >= limit:
                self._stop("max_tokens", "budget", agent, f"{limit:,} tokens")
        if (most := self._budget.max_cost_usd) and prices and charges:
            if (cost_of(charges, prices) or 0) >= most:
                self._stop("max_cost_usd", "budget", agent, dollars(most))
            for charge in charges:
                if charge.cost(prices) is None:
                    _warn_if_billed(charge)
        self.check_time(agent)

    def check_time(self, agent: str | None) -> None:
        if (left := self.seconds_left) is not None and left <= 0:
            self.time_is_up(agent)

    def time_is_up(self, agent: str | None) -> None:
        self._stop("max_seconds", "budget", agent, f"{self._budget.max_seconds:g} s")

    def _stop(
        self, name: str, stage: str, agent: str | None, reason: str, status: str = "ok"
    ) -> None:
        if not self.halt:
            self.halt = Halt(name, "stop", "stopped", self._policy.stop_reply)
            self._turn.add_check(name, stage, "stop", agent=agent, reason=reason, status=status)


def _reason(loop: Loop) -> str:
    return loop.tool or "the same reply"


def _nudge(loop: Loop) -> str:
    if loop.tool is None:
        what = f"You are repeating yourself ({loop.evidence}). Do not give that reply again."
    elif loop.has_new_arguments:
        what = f"Your calls to `{loop.tool}` lead nowhere ({loop.evidence}). Do not try more."
    else:
        what = (
            f"You keep making the same call to `{loop.tool}` ({loop.evidence}). Do not repeat it."
        )
    return f"{what} Answer with what you have, or try something different."


def _warn_if_billed(unpriced: Charge) -> None:
    if unpriced.has_usage:
        warn_once(
            f"max_cost_usd cannot count {unpriced.model}, which has no known price. "
            "Add it under [[prices.models]] in turnscope.toml, or set max_tokens."
        )
    elif unpriced.purpose:
        warn_once(
            f"max_cost_usd cannot count a request to {unpriced.model}, which reported no usage. "
            "Give its cost with turnscope.record_usage(), or under [[prices.tools]]."
        )
