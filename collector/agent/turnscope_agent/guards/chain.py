"""Runs checks in order, each under its timeout, and records their verdicts."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

from google.adk.agents.invocation_context import InvocationContext

from turnscope_agent.faults import describe, warn_once
from turnscope_agent.guards.checks import Check, CheckContext, Verdict, checks_on, verdict_of
from turnscope_agent.guards.limits import Halt
from turnscope_agent.guards.policy import Policy
from turnscope_agent.recorder.charges import Charge
from turnscope_agent.recorder.passes import Pass
from turnscope_agent.recorder.turn import Turn
from turnscope_core.errors import TurnscopeError

ESCALATION_REPLY = "This needs a person to look at it, so I can't go on with it here."


@dataclass(frozen=True)
class Objection:
    check: str
    verdict: Verdict
    is_from_last_check: bool

    def halt(self, policy: Policy) -> Halt:
        action = self.verdict.action
        usual = ESCALATION_REPLY if action == "escalate" else policy.refusal_reply
        outcome = "answered" if action == "respond" else "refused"
        return Halt(self.check, action, outcome, self.verdict.reply or usual)


def check_context(context: InvocationContext, **fields: Any) -> CheckContext:
    session = context.session
    state = MappingProxyType(session.state)
    return CheckContext(session_id=session.id, user_id=session.user_id, state=state, **fields)


async def run_checks(
    checks: Iterable[Check],
    text: str,
    context: CheckContext,
    turn: Turn,
    *,
    judged: Pass | None = None,
    can_regenerate: bool = False,
    guidance: list[str] | None = None,
) -> Objection | None:
    """The first verdict other than allow. The guidance of those before it joins `guidance`."""
    readers = checks_on(context.agent, checks)
    for check in readers:
        own_context, started_ns = replace(context), time.time_ns()
        verdict, status, error = await _judge(check, text, own_context)
        regenerates = can_regenerate and verdict.action == "block" and verdict.guidance
        turn.add_check(
            check.name,
            context.stage,
            "regenerate" if regenerates else verdict.action,
            agent=context.agent,
            reason=verdict.reason,
            draft=context.draft,
            status=status,
            error=error,
            started_ns=started_ns,
            pass_span_id=judged.span_id if judged else None,
            charge=_charge(own_context, started_ns),
        )
        if verdict.action != "allow":
            return Objection(check.name, verdict, check is readers[-1])
        if verdict.guidance and guidance is not None:
            guidance.append(verdict.guidance)
    return None


async def _judge(
    check: Check, text: str, context: CheckContext
) -> tuple[Verdict, str, BaseException | None]:
    # In a task of its own, so that a check that ignores its cancellation can be left behind.
    task = asyncio.create_task(verdict_of(check, text, context))
    task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
    try:
        await asyncio.wait([task], timeout=check.timeout)
    finally:
        is_late = task.cancel()
    error: BaseException
    if is_late:
        status, error, fault = "timeout", TimeoutError(), f"it took over {check.timeout:g} s."
    else:
        try:
            return task.result(), "ok", None
        except (Exception, asyncio.CancelledError) as raised:
            status, error = "error", raised
            fault = str(error) if isinstance(error, TurnscopeError) else f"{describe(error)}."
    warn_once(f"The check {check.name} failed, which counts as `{check.on_error}`: {fault}")
    return Verdict(check.on_error, reason=f"check_{status}"), status, error


def _charge(context: CheckContext, started_ns: int) -> Charge | None:
    if not context._asked:
        return None
    [(model, responses)] = context._asked
    charge = Charge(started_ns)
    charge.address(model)
    for response in responses:
        charge.read(response)
    return charge
