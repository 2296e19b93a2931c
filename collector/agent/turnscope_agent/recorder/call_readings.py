"""Works out what a finished tool call shows to the loop rule, from a copy of its payloads."""

from typing import NamedTuple

from turnscope_core.fingerprints import canonical, hashed
from turnscope_core.loops.payloads import from_canonical
from turnscope_core.loops.results import ResultFacts, reduce_result
from turnscope_core.loops.rule import Step
from turnscope_core.loops.settings import KeyChoices

_LARGEST_HELD = 16_000  # bytes of a call's payloads that may wait in the export queue


class Payloads(NamedTuple):
    """As canonical JSON, which a tool cannot change later. None for one that could not be read."""

    arguments: bytes | None
    result: bytes | None
    choices: KeyChoices
    turn_key: bytes
    fleet_key: bytes


class CallReading:
    """Read by whoever needs it first: a guard, the turn's report or the export thread."""

    __slots__ = ("_state", "is_visible")

    def __init__(self, step: Step, payloads: Payloads) -> None:
        """`step` lacks what the payloads will tell."""
        self._state: tuple[Step, Payloads | str] = step, payloads
        arguments, result = payloads[:2]
        self.is_visible = arguments is not None and (result is not None or step.failed)
        if len(arguments or b"") + len(result or b"") > _LARGEST_HELD:
            self.read()

    def read(self) -> tuple[Step, str]:
        """The whole step, and a hash of the call that compares across turns."""
        step, rest = self._state  # one attribute, since two threads may read at once
        if isinstance(rest, str):
            return step, rest
        self._state = found = _read(step, rest)
        return found

    def columns(self) -> dict[str, str | None]:
        step, _ = self.read()
        names = ("args_fingerprint", "result_fingerprint", *ResultFacts._fields)
        return {name: getattr(step, name) for name in names}


def _read(step: Step, payloads: Payloads) -> tuple[Step, str]:
    arguments, result, choices, key, fleet_key = payloads
    tool, facts, compared = step.tool or "", ResultFacts(), result or b""
    if result is not None:
        given, value = from_canonical(arguments), from_canonical(result)
        reduced = reduce_result(tool, given, value, choices, has_failed=step.failed)
        facts = reduced.facts(key)
        compared = canonical(reduced.masked) if reduced.masked else result
    step = step._replace(
        args_fingerprint=None if arguments is None else hashed(arguments, key),
        result_fingerprint=None if result is None else hashed(result, key),
        **facts._asdict(),
    )
    return step, hashed(canonical(tool) + (arguments or b"") + compared, fleet_key)
