"""Finds where the loop guard would have ended a stored turn."""

from datetime import datetime
from itertools import groupby

from turnscope_analysis.sql import Row
from turnscope_core.loops.rule import LoopDetector, Step

_SAME = ("agent", "tool", "args_fingerprint", "result_fingerprint", "failed")


def first_refused_pass(turn: Row, on_loop: str, polling: set[str]) -> tuple[int, datetime] | None:
    """Return the index and the start of the first pass that the loop guard would refuse.

    `turn` is a row of the model `looping_turns`. A nudge is assumed to change nothing, since the
    stored turn went on without one.
    """
    if turn["loop_tool"] in polling:
        return None
    evidence = turn["proofs"] if turn["has_proofs"] else _replayed(turn["calls"] or [], polling)
    evidence = evidence or []
    evidence.sort(key=lambda call: call["ended_at"], reverse=True)
    looping: set[str | None] = set()
    nudged: set[str | None] = set()
    for index, agent, started_at in turn["passes"]:
        while evidence and _is_before(evidence[-1], index, started_at):
            looping.add(evidence.pop()["agent"])
        if looping if on_loop == "stop" else agent in looping & nudged:
            return index, started_at
        if agent in looping:
            looping.remove(agent)
            nudged.add(agent)
    return None


def _replayed(calls: list[Row], polling: set[str]) -> list[Row]:
    """The calls that prove a loop, in a turn that was stored before `passes.proves_loop` was."""
    polling, detector = polling | _polled(calls), LoopDetector()
    return [
        call
        for call in calls
        if call["tool"] not in polling
        and detector.add(Step(**{name: call[name] for name in Step._fields if name in call}))
    ]


def _is_before(call: Row, pass_index: int, started_at: datetime) -> bool:
    return bool(call["ended_at"] <= started_at and (call["pass_index"] or 0) < pass_index)


def _polled(calls: list[Row]) -> set[str]:
    """Find the tools that the connector treated as polling: they recur, yet never as a repeat."""

    def identity(call: Row) -> str:
        return repr([call[column] for column in _SAME])

    visible = [call for call in calls if call["args_fingerprint"] and call["result_fingerprint"]]
    runs = (list(same) for _, same in groupby(sorted(visible, key=identity), identity))
    return {
        same[0]["tool"]
        for same in runs
        if len({call["pass_index"] for call in same}) > 1
        and not any(call["is_repeat"] for call in same)
    }
