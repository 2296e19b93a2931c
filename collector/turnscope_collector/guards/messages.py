"""The text of a message as the input checks see it, whatever its parts."""

import json
from collections.abc import Iterator
from typing import Any

from google.adk.sessions import Session
from google.genai.types import Content, FunctionResponse

REMOVED = "[message removed by a check]"

_CONFIRMATION, _CREDENTIAL = "adk_request_confirmation", "adk_request_credential"


def is_resume(message: Content) -> bool:
    return any(part.function_response for part in message.parts or ())


def text_of(message: Content, session: Session) -> str:
    lines: list[str] = []
    for part in message.parts or ():
        if part.text:
            lines.append(part.text)
        if (file := part.inline_data) and file.data and _is_text(file.mime_type or ""):
            lines.append(file.data.decode(errors="replace"))
        if part.function_response:
            lines += _lines(_spoken_part(part.function_response, session))
        for code in (part.executable_code, part.code_execution_result):
            lines += _lines(code.model_dump(mode="json", exclude_none=True)) if code else ()
    return "\n".join(lines)


def _is_text(mime_type: str) -> bool:
    return mime_type.startswith("text/") or mime_type.endswith(("json", "xml", "yaml"))


def _spoken_part(answer: FunctionResponse, session: Session) -> Any:
    """A plain yes or no says nothing to check, and a credential must not be shown to a judge."""
    calls = (call for event in reversed(session.events) for call in event.get_function_calls())
    asked = next((call.name for call in calls if call.id == answer.id), None)
    values = answer.response or {}
    # The name is the sender's to choose, so it counts only if the paused call had it too.
    if asked == answer.name == _CREDENTIAL:
        return None
    if asked == answer.name == _CONFIRMATION:
        values = _unwrapped(values)
        return {key: value for key, value in values.items() if not _is_consent(key, value)}
    return values


def _is_consent(key: str, value: object) -> bool:
    return key == "confirmed" and isinstance(value, bool)


def _unwrapped(values: dict[str, Any]) -> dict[str, Any]:
    """ADK's web client sends a confirmation as JSON text under one key."""
    try:
        inner = json.loads(values["response"]) if len(values) == 1 else None
    except (KeyError, TypeError, ValueError):
        return values
    return inner if isinstance(inner, dict) else values


def _lines(value: Any, key: str = "") -> Iterator[str]:
    """Not JSON, whose escapes would hide text from a pattern."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _lines(item, f"{key}.{name}" if key else str(name))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _lines(item, key)
    elif value is not None:
        yield f"{key}: {value}"
