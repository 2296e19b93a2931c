"""Passes and tool calls that have ended, as the turn keeps them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from turnscope_agent.recorder.charges import Charge
from turnscope_agent.recorder.timing import Stretch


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


# The records are structs, which are built many times faster than frozen dataclasses.
class PassRecord(msgspec.Struct, frozen=True, kw_only=True):
    number: int  # in the order in which the turn's passes began
    agent: str
    status: str
    started_ns: int
    ended_ns: int
    requested_tools: int
    charges: tuple[Charge, ...]  # one for each attempt
    tool_times: tuple[Stretch, ...]  # one for each tool call
    columns: dict[str, Any]  # the fields of PassColumns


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


class ToolCallRecord(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    pass_number: int | None
    agent: str | None
    tool: str
    tool_call_id: str | None
    started_ns: int
    ended_ns: int
    status: str
    error_type: str | None
    is_polling: bool

    def columns(self) -> dict[str, Any]:
        return {
            "agent": self.agent,
            "tool": self.tool,
            "tool_call_id": self.tool_call_id,
            "status": self.status,
            "error_type": self.error_type,
            "is_polling": self.is_polling or None,
        }
