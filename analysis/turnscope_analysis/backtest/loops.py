"""Plays a stored turn to the connector's own loop detector, pass by pass."""

from datetime import datetime
from itertools import groupby

from turnscope_analysis.sql import Row
from turnscope_core.loops import Call, LoopDetector

_SAME = ("agent", "tool", "args_fingerprint", "result_fingerprint", "failed")


def first_refused_pass(turn: Row, on_loop: str, polling: set[str]) -> tuple[int, datetime] | None:
    """Return the index and the start of the first pass that the loop guard would refuse.

    `turn` is a row of the model `looping_turns`. A nudge is assumed to change nothing, since the
    stored turn went on without one.
    """
    polling = polling | _polled(turn["calls"])
    detector = LoopDetector()
    evidence = []
    for call in turn["calls"]:
        read = call | {"is_polling": call["tool"] in polling}
        if detector.add(Call._make(read[name] for name in Call._fields)):
            evidence.append(call)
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
