"""A tool call that has ended. Its payloads are read when a guard, the report or the export asks."""

from typing import Any

import msgspec

from turnscope_core.fingerprints import canonical, hashed
from turnscope_core.loops.payloads import from_canonical
from turnscope_core.loops.results import ResultFacts, reduce_result
from turnscope_core.loops.rule import Step
from turnscope_core.loops.settings import KeyChoices

_UNFINISHED = ("paused", "cancelled")


class Payloads(msgspec.Struct, frozen=True):
    """As canonical JSON, which a tool cannot change later. None for one that could not be read."""

    arguments: bytes | None
    result: bytes | None
    choices: KeyChoices
    turn_key: bytes
    fleet_key: bytes


class Reading(msgspec.Struct, frozen=True):
    """What is kept of the payloads."""

    args_fingerprint: str | None
    result_fingerprint: str | None
    facts: ResultFacts
    fleet_fingerprint: str  # of the whole call, which compares across turns


class ToolCallRecord(msgspec.Struct, kw_only=True, eq=False):
    pass_number: int | None
    agent: str | None
    agent_copy: str | None
    tool: str
    tool_call_id: str | None
    started_ns: int
    ended_ns: int
    status: str
    error_type: str | None
    is_polling: bool
    payloads: Payloads | Reading  # one field, since two threads may read them at once

    @property
    def has_finished(self) -> bool:
        return self.status not in _UNFINISHED

    def read(self) -> Reading:
        if isinstance(found := self.payloads, Payloads):
            found = self.payloads = self._read(found)
        return found

    def step(self) -> Step:
        """The finished call, as the loop rule takes it."""
        reading = self.read()
        return Step(
            self.pass_number,
            self.agent,
            self.tool,
            reading.args_fingerprint,
            reading.result_fingerprint,
            self.status != "ok",
            *reading.facts,
            duration_ms=(self.ended_ns - self.started_ns) / 1e6,
            agent_copy=self.agent_copy,
        )

    def span_columns(self) -> dict[str, Any]:
        reading = self.read()
        return {
            "agent": self.agent,
            "tool": self.tool,
            "tool_call_id": self.tool_call_id,
            "error_type": self.error_type,
            "args_fingerprint": reading.args_fingerprint,
            "result_fingerprint": reading.result_fingerprint,
            "is_polling": self.is_polling or None,
            **reading.facts.columns(),
        }

    def _read(self, payloads: Payloads) -> Reading:
        arguments, result, key = payloads.arguments, payloads.result, payloads.turn_key
        facts, compared = ResultFacts(), result or b""
        if result is not None and self.has_finished:
            given, value = from_canonical(arguments), from_canonical(result)
            has_failed = self.status != "ok"
            reduced = reduce_result(
                self.tool, given, value, payloads.choices, has_failed=has_failed
            )
            facts = reduced.facts(key)
            compared = canonical(reduced.masked) if reduced.masked else result
        return Reading(
            None if arguments is None else hashed(arguments, key),
            None if result is None else hashed(result, key),
            facts,
            hashed(canonical(self.tool) + (arguments or b"") + compared, payloads.fleet_key),
        )
