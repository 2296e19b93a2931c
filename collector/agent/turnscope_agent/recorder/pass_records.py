"""A pass that has ended. Its columns are worked out when the report or the export asks."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
from google.adk.models.base_llm import BaseLlm

from turnscope_agent.recorder.charges import Charge
from turnscope_agent.recorder.prompt_meter import Prompt
from turnscope_agent.recorder.timing import Stretch, covered_ms


@dataclass(frozen=True, kw_only=True, slots=True)
class PassColumns:
    """The columns of `passes` that the recorder measures. The span and the report carry each."""

    agent: str
    status: str
    error_type: str | None
    attempts: int
    history_length: int
    model_latency_ms: float
    provider_latency_ms: float | None
    first_chunk_ms: float | None
    callback_ms: float | None
    # A column that is added needs a default, since programs build reports for their own tests.
    instruction_fingerprint: str | None = None
    tools_fingerprint: str | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class PassReport(PassColumns):
    """A row of `passes`."""

    pass_index: int
    model: str | None
    started_at: datetime
    duration_ms: float
    is_terminal: bool
    tool_call_count: int
    input_tokens: int | None
    cached_input_tokens: int | None
    output_tokens: int | None
    thinking_tokens: int | None
    tool_latency_ms: float
    cost_usd: float | None


# What is made for every pass is a struct, which is built many times faster than a dataclass.
class Attempt(msgspec.Struct, eq=False):
    """One call of the model object. Its client and a FallbackModel may try several times."""

    charge: Charge
    answerer: BaseLlm | None
    history_length: int
    status: str = "cancelled"  # until a whole response or an error is seen
    error_type: str | None = None
    requested_tools: int = 0
    first_chunk_ns: int | None = None
    waiting_since: int | None = None
    waits: list[Stretch] = []
    requests: list[Stretch] = []
    delegates: int = 0

    @property
    def first_chunk_ms(self) -> float | None:
        if self.first_chunk_ns is None:
            return None
        return max(0, self.first_chunk_ns - self.charge.started_ns) / 1e6

    @property
    def provider_time(self) -> list[Stretch]:
        """The requests, and for a stream the waits for its chunks after the headers came."""
        if self.first_chunk_ns is None:
            return self.requests
        opened = self.requests[-1][1]
        return self.requests + [(max(start, opened), end) for start, end in self.waits]


class PassRecord(msgspec.Struct, frozen=True, kw_only=True):
    number: int  # in the order in which the turn's passes began
    agent: str
    agent_copy: str | None
    status: str
    error_type: str | None
    started_ns: int
    ended_ns: int
    requested_tools: int
    attempts: list[Attempt]
    tool_times: list[Stretch]  # one for each tool call
    callback_times: list[Stretch] | None  # None where they cannot be told from the model's time
    instruction_fingerprint: str | None
    prompt: Prompt | None

    @property
    def charges(self) -> list[Charge]:
        return [attempt.charge for attempt in self.attempts]

    def columns(self) -> dict[str, Any]:
        """The fields of `PassColumns`."""
        last = self.attempts[-1]
        waits: list[Stretch] = []
        tries, are_requests_seen = 0, True
        for attempt in self.attempts:
            waits += attempt.waits
            tries += max(1, attempt.delegates, len(attempt.requests))
            are_requests_seen &= bool(attempt.requests)
        in_provider = (part for attempt in self.attempts for part in attempt.provider_time)
        return {
            "agent": self.agent,
            "status": self.status,
            "error_type": self.error_type,
            "attempts": tries,
            "history_length": last.history_length,
            "model_latency_ms": covered_ms(waits),
            "provider_latency_ms": covered_ms(in_provider) if are_requests_seen else None,
            "first_chunk_ms": last.first_chunk_ms,
            "callback_ms": self._callback_ms(waits),
            "instruction_fingerprint": self.instruction_fingerprint,
            "tools_fingerprint": self.prompt and self.prompt.declared.fingerprint,
        }

    def span_columns(self) -> dict[str, Any]:
        return {
            **self.columns(),
            **self.attempts[-1].charge.columns(),
            **((self.prompt and self.prompt.columns()) or {}),
            "requested_tools": self.requested_tools,
            "agent_copy": self.agent_copy,
        }

    def _callback_ms(self, waits: list[Stretch]) -> float | None:
        """Return the time in callbacks during which neither the model nor a tool ran."""
        if not self.callback_times:
            return None if self.callback_times is None else 0.0
        # The end of one tool's callbacks is only seen once its parallel siblings are done.
        work = waits + self.tool_times
        return max(0.0, covered_ms(self.callback_times + work) - covered_ms(work))
