"""Hashes of a turn's message, calls and reply, by which a later turn can be seen to repeat it."""

from typing import Any

from google.genai.types import Content, Part

from turnscope_agent.adk import visible_text
from turnscope_agent.faults import contained
from turnscope_agent.recorder.call_records import ToolCallRecord
from turnscope_agent.recorder.fleet_key import FleetKey
from turnscope_core.fingerprints import fingerprint


class Exchange:
    def __init__(self, fleet: FleetKey) -> None:
        self.calls: list[ToolCallRecord] = []
        self.reply = ""
        self._fleet = fleet
        self._message: list[object] = []
        self._message_length: int | None = None

    @contained
    def add_message(self, message: Content | None) -> None:
        parts = (message and message.parts) or ()
        # An answer to a paused call, such as an approval, is the same for every call.
        if parts and not any(part.function_response for part in parts):
            self._message = [_sent(part) for part in parts]
            self._message_length = len(visible_text(message))

    def columns(self) -> dict[str, Any]:
        is_visible = all(call.step().is_visible for call in self.calls)
        # Sorted, because calls that run side by side end in any order.
        calls = sorted(call.read().fleet_fingerprint for call in self.calls) if is_visible else None
        return {
            "message_fingerprint": self._hash(self._message),
            "message_length": self._message_length,
            "calls_fingerprint": self._hash(calls),
            "reply_fingerprint": self._hash(self.reply),
        }

    def _hash(self, value: object) -> str | None:
        return fingerprint(value, self._fleet.key) if value else None


def _sent(part: Part) -> object:
    """The same question about another image is another message."""
    return part.text if part.text is not None else fingerprint(part.model_dump(exclude_none=True))
