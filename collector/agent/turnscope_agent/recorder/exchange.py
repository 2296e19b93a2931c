"""Hashes of a turn's message, calls and reply, by which a later turn can be seen to repeat it."""

from typing import Any

from google.genai.types import Content, Part

from turnscope_agent.adk import visible_text
from turnscope_agent.faults import contained
from turnscope_agent.recorder.fleet_key import FleetKey
from turnscope_core.fingerprints import fingerprint


class Exchange:
    def __init__(self, fleet: FleetKey) -> None:
        self._fleet = fleet
        self._message: dict[str, Any] = {}
        self._calls: list[str] = []

    @contained
    def add_message(self, message: Content | None) -> None:
        parts = (message and message.parts) or ()
        # An answer to a paused call, such as an approval, is the same for every call.
        if parts and not any(part.function_response for part in parts):
            self._message = {
                "message_fingerprint": self._hash([_sent(part) for part in parts]),
                "message_length": len(visible_text(message)),
            }

    @contained
    def add_call(self, tool: str, arguments: object, result: object) -> None:
        self._calls.append(self._hash([tool, arguments, result]))

    @contained
    def columns(self, reply: Content | None, *, are_calls_visible: bool) -> dict[str, Any]:
        text = visible_text(reply)
        # Sorted, because calls that run side by side end in any order.
        calls = sorted(self._calls) if are_calls_visible else None
        return self._message | {
            "calls_fingerprint": self._hash(calls) if calls else None,
            "reply_fingerprint": self._hash(text) if text else None,
            "has_fleet_secret": self._fleet.is_shared,
        }

    def _hash(self, value: object) -> str:
        return fingerprint(value, self._fleet.key)


def _sent(part: Part) -> object:
    """The same question about another image is another message."""
    return part.text if part.text is not None else part.model_dump(exclude_none=True)
