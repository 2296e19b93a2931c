"""Sorts the parts of messages, in any provider's or convention's JSON, into four kinds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from turnscope_ingest.dialects.payloads import parsed

_CALL_TYPES = ("tool_use", "function_call", "tool_call", "tool-call")
_RESULT_TYPES = ("tool_result", "function_call_output", "tool_call_response", "tool-result")
_THOUGHT_TYPES = ("reasoning", "thinking", "redacted_thinking")
_CALL_KEYS = ("function", "function_call", "functionCall", "toolUse", "tool_call")
_RESULT_KEYS = ("function_response", "functionResponse", "toolResult")
# Where a reply holds its messages, and a message its parts.
_HOLDERS = (
    *("parts", "content", "contents", "message", "message_content"),
    *("kwargs", "data", "choices", "candidates", "generations", "output"),
)


@dataclass(slots=True)
class Parts:
    texts: list[str] = field(default_factory=list)
    calls: list[tuple[object, Any]] = field(default_factory=list)  # the tool and its arguments
    results: list[Any] = field(default_factory=list)
    media: list[Any] = field(default_factory=list)


def parts_of(messages: Any) -> Parts:
    parts = Parts()
    _collect(messages, parts, 0)
    return parts


def decoded(message: Any) -> Any:
    if type(message) is msgspec.Raw:
        return parsed(bytes(message).decode(errors="replace"), object)
    return message


def role_of(message: Any) -> str | None:
    """Who a decoded message is from, in lower case. LangChain calls that its type."""
    inner = _first(message, ("message", "kwargs", "data"))
    role = _first(inner if type(inner) is dict else message, ("role", "type"))
    return role.lower() if type(role) is str else None


def _collect(value: Any, parts: Parts, depth: int) -> None:
    value = decoded(value)
    if type(value) is str:
        parts.texts.append(value)
    elif depth > 10:
        return
    elif type(value) is list:
        for item in value:
            _collect(item, parts, depth + 1)
    elif type(value) is dict and not _took_part(value, parts):
        inner = [value[key] for key in _HOLDERS if value.get(key)]
        for item in inner:
            _collect(item, parts, depth + 1)
        if type(calls := value.get("tool_calls")) is list:
            parts.calls += [_call(each) for each in calls if type(each) is dict]
        elif not inner and "role" not in value:
            parts.media.append(value)


def _took_part(part: dict[str, Any], parts: Parts) -> bool:
    """Sort a part that holds no others. False if it may hold some."""
    kind = part.get("type")
    if kind == "text" or (type(part.get("text")) is str and "message" not in part):
        if not part.get("thought"):
            parts.texts.append(str(part.get("text", part.get("content", ""))))
    elif kind in _CALL_TYPES or _first(part, _CALL_KEYS):
        parts.calls.append(_call(part))
    elif kind in _RESULT_TYPES or _first(part, _RESULT_KEYS):
        parts.results.append(_result(_first(part, _RESULT_KEYS) or part))
    elif "tool_call_id" in part or (part.get("role") == "tool" and _is_plain(part)):
        parts.results.append(_result(part))
    elif kind in ("blob", "image", "file") or "mime_type" in part:
        parts.media.append(part)
    else:
        return kind in _THOUGHT_TYPES
    return True


def _is_plain(message: dict[str, Any]) -> bool:
    return type(message.get("content")) is str


def _first(part: Any, keys: Iterable[str]) -> Any:
    if type(part) is dict:
        for key in keys:
            if (value := part.get(key)) is not None:
                return value
    return None


def _call(part: dict[str, Any]) -> tuple[object, Any]:
    for _ in range(2):  # OpenInference has a function inside a call
        inner = _first(part, _CALL_KEYS)
        part = inner if type(inner) is dict else part
    return _first(part, ("name", "toolName")), _first(part, ("arguments", "args", "input"))


def _result(part: Any) -> Any:
    value = _first(part, ("response", "result", "output", "content", "contents"))
    is_error = _first(part, ("is_error",)) is True or _first(part, ("status",)) == "error"
    return {"error": value} if is_error else value


def unflattened(attributes: Mapping[str, str], prefix: str, numbers: Iterable[int]) -> list[Any]:
    """Some of the messages that are spread over attributes such as `prefix.3.content`."""
    messages: dict[str, dict[str, Any]] = {str(number): {} for number in numbers}
    for key, text in attributes.items():
        number, _, path = key.removeprefix(prefix).partition(".")
        if number in messages and key.startswith(prefix):
            *outer, last = path.split(".")
            place: Any = messages[number]
            for name in outer:
                place = place.setdefault(name, {}) if type(place) is dict else None
            if type(place) is dict:
                place[last] = text
    return [_with_lists(message) for message in messages.values() if message]


def _with_lists(value: Any) -> Any:
    if type(value) is not dict:
        return value
    if all(key.isdecimal() for key in value):
        return [_with_lists(value[key]) for key in sorted(value, key=lambda key: (len(key), key))]
    return {key: _with_lists(item) for key, item in value.items()}
