"""The text of a message as the input checks see it, whatever its parts."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

from google.adk.sessions import Session
from google.genai.types import Content, FunctionResponse, Part

from turnscope_agent.adk import CONFIRMATION_CALL, CREDENTIAL_CALL

REMOVED = "[message removed by a check]"

_STRUCTURED = {
    "function_call",
    "tool_call",
    "tool_response",
    "executable_code",
    "code_execution_result",
}
_TEXT_TYPE = re.compile(r"^text/|(json|xml|yaml)\b", re.IGNORECASE)
_MEDIA_TYPE = re.compile(r"audio/|video/|application/pdf", re.IGNORECASE)


def is_resume(message: Content) -> bool:
    return any(part.function_response for part in message.parts or ())


def has_files(message: Content) -> bool:
    return any(_files(part) for part in message.parts or ())


def text_of(message: Content, session: Session) -> str:
    lines: list[str | None] = []
    for part in message.parts or ():
        lines.append(part.text)
        for file in _files(part):
            lines += [file.display_name, _file_text(file)]
        if part.function_response:
            lines += _lines(_spoken_part(part.function_response, session))
        lines += _lines(part.model_dump(include=_STRUCTURED, exclude_none=True))
    return "\n".join(filter(None, lines))


def _files(part: Part) -> list[Any]:
    holders = [part, *((part.function_response and part.function_response.parts) or ())]
    return [file for each in holders for file in (each.inline_data, each.file_data) if file]


def _file_text(file: Any) -> str | None:
    """Return a file's content if it reads as text, whatever its type, but for media."""
    data: bytes = getattr(file, "data", None) or b""
    if _MEDIA_TYPE.match(file.mime_type or ""):
        return None
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    is_said_to_be_text = _TEXT_TYPE.search(file.mime_type or "")
    try:
        return data.decode(errors="replace" if is_said_to_be_text else "strict")
    except UnicodeDecodeError:
        return None


def _spoken_part(answer: FunctionResponse, session: Session) -> Any:
    """Return the part of an answer to a paused call that the checks should read."""
    # A plain yes or no says nothing to check, and a credential must not be shown to a judge.
    calls = (call for event in reversed(session.events) for call in event.get_function_calls())
    asked = next((call.name for call in calls if call.id == answer.id), None)
    values = answer.response or {}
    # The name is the sender's to choose, so it counts only if the paused call had it too.
    if asked == answer.name == CREDENTIAL_CALL:
        return None
    if asked == answer.name == CONFIRMATION_CALL:
        values = _unwrapped(values)
        return {key: value for key, value in values.items() if not _is_consent(key, value)}
    return values


def _is_consent(key: str, value: object) -> bool:
    return key == "confirmed" and isinstance(value, bool)


def _unwrapped(values: dict[str, Any]) -> dict[str, Any]:
    """Parse a confirmation from ADK's web client, which sends JSON text under one key."""
    try:
        inner = json.loads(values["response"]) if len(values) == 1 else None
    except (KeyError, TypeError, ValueError):
        return values
    return inner if isinstance(inner, dict) else values


def _lines(value: Any, key: str = "") -> Iterator[str]:
    """Write a value as plain lines. The escapes of JSON would hide text from a pattern."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _lines(item, f"{key}.{name}" if key else str(name))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _lines(item, key)
    elif value is not None:
        yield f"{key}: {value}"
