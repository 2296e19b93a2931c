"""The loop rule, for a turn that is still running. Its twin is the SQL model `repeats`."""

from collections import Counter
from typing import NamedTuple

from turnscope_core.settings import Section

# A second identical call is an ordinary retry or re-read. A third is a loop.
REPEATS = 3


class LoopSettings(Section, frozen=True):
    # Tools that wait on something, so that the same result again is no fault.
    polling_tools: tuple[str, ...] = ()


class Call(NamedTuple):
    pass_index: int | None
    agent: str | None
    tool: str | None
    args_fingerprint: str | None
    result_fingerprint: str | None
    failed: bool = False
    is_polling: bool = False

    @property
    def is_visible(self) -> bool:
        """Whether it can be compared with another call."""
        has_result = self.result_fingerprint is not None or self.failed
        return self.args_fingerprint is not None and has_result


class Loop(NamedTuple):
    """A proven loop. Its twin is the SQL model `loops`."""

    kind: str  # repeat, cycle or failure
    tool: str | None
    times: int
    wasted_passes: frozenset[int | None]


class _Seen(NamedTuple):
    call: Call
    same: tuple[object, ...]
    stretch: int  # which grows each time that the turn sees something new
    is_repeat: bool = False
    is_evidence: bool = False


class LoopDetector:
    """Reads a turn's finished tool calls in the order of their start.

    A call is evidence of a loop when its agent has made it, with the same result, three times
    since the turn last saw anything new; or has seen it fail the same way three times in all.
    """

    def __init__(self) -> None:
        self.is_runaway = False
        self._seen: list[_Seen] = []
        self._stretch = 0
        self._passes_seen: set[tuple[object, ...]] = set()
        self._in_turn: Counter[tuple[object, ...]] = Counter()
        self._since_progress: Counter[tuple[object, ...]] = Counter()

    def add(self, call: Call) -> bool:
        if call.is_polling:
            return False
        if not call.is_visible:
            self._since_progress.clear()  # what cannot be seen may have been progress
            self._stretch += 1
            self._seen.append(_Seen(call, (), self._stretch))
            return False
        same = (call.agent, call.tool, call.args_fingerprint, call.result_fingerprint, call.failed)
        # Copies within one pass were asked for before any of their results was known.
        if (call.pass_index, same) in self._passes_seen:
            return False
        self._passes_seen.add((call.pass_index, same))
        if same not in self._in_turn:
            self._since_progress.clear()
            self._stretch += 1
        self._in_turn[same] += 1
        self._since_progress[same] += 1
        is_evidence = (self._in_turn if call.failed else self._since_progress)[same] >= REPEATS
        self.is_runaway |= is_evidence
        self._seen.append(_Seen(call, same, self._stretch, self._in_turn[same] > 1, is_evidence))
        return is_evidence

    def loop(self) -> Loop | None:
        """Describe the loop by the call that repeated most. Ties go to the earliest."""
        evidence = [each for each in self._seen if each.is_evidence]
        if not evidence:
            return None
        stalls = {each.stretch for each in evidence if not each.call.failed}
        failing = {each.same for each in evidence if each.call.failed}
        looping, useful_passes = {}, set()
        for each in self._seen:
            # An ordinary re-read elsewhere in the turn is not part of the loop.
            if each.is_repeat and (each.stretch in stalls or each.same in failing):
                looping[each.same] = each.call
            else:
                useful_passes.add(each.call.pass_index)
        worst = max(
            (same for same in self._in_turn if same in looping), key=self._in_turn.__getitem__
        )
        kind = "failure" if looping[worst].failed else "cycle" if len(looping) > 1 else "repeat"
        wasted = frozenset(each.call.pass_index for each in self._seen) - useful_passes
        return Loop(kind, looping[worst].tool, self._in_turn[worst], wasted)


def hit_limit_unseen(outcome: str, pass_count: int, is_progress_visible: bool) -> bool:
    """The other evidence of a runaway: a limit ended the turn, and no progress could be seen."""
    hit_limit = outcome == "budget_exceeded" or (outcome == "stopped" and pass_count >= REPEATS)
    return hit_limit and not is_progress_visible
