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


class LoopDetector:
    """Reads a turn's finished tool calls in the order of their start.

    A call is evidence of a loop when its agent has made it, with the same result, three times
    since the turn last saw anything new; or has seen it fail the same way three times in all.
    """

    def __init__(self) -> None:
        self.is_runaway = False
        self._passes_seen: set[tuple[object, ...]] = set()
        self._in_turn: Counter[tuple[object, ...]] = Counter()
        self._since_progress: Counter[tuple[object, ...]] = Counter()

    def add(self, call: Call) -> bool:
        if call.is_polling:
            return False
        if call.args_fingerprint is None or (call.result_fingerprint is None and not call.failed):
            self._since_progress.clear()  # what cannot be seen may have been progress
            return False
        same = (call.agent, call.tool, call.args_fingerprint, call.result_fingerprint, call.failed)
        # Copies within one pass were asked for before any of their results was known.
        if (call.pass_index, same) in self._passes_seen:
            return False
        self._passes_seen.add((call.pass_index, same))
        if same not in self._in_turn:
            self._since_progress.clear()
        self._in_turn[same] += 1
        self._since_progress[same] += 1
        is_evidence = (self._in_turn if call.failed else self._since_progress)[same] >= REPEATS
        self.is_runaway |= is_evidence
        return is_evidence


def hit_limit_unseen(outcome: str, pass_count: int, is_progress_visible: bool) -> bool:
    """The other evidence of a runaway: a limit ended the turn, and no progress could be seen."""
    hit_limit = outcome == "budget_exceeded" or (outcome == "stopped" and pass_count >= REPEATS)
    return hit_limit and not is_progress_visible
