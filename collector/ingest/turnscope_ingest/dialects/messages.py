"""Reads messages in the providers' and LangChain's own JSON, which some clients pass on whole."""

from typing import Any

import msgspec

from turnscope_ingest.dialects.dialect import Facts
from turnscope_ingest.dialects.loop_facts import Exchange
from turnscope_ingest.dialects.payloads import parsed, requested_tools

_CALL_TYPES = ("tool_use", "function_call", "tool_call", "tool-call")
# Where a reply holds its messages, and a message its parts.
_HOLDERS = ("choices", "generations", "message", "kwargs", "output", "content", "replies")


class _Request(msgspec.Struct):
    messages: list[msgspec.Raw]


def message_facts(request: str | None, reply: str | None) -> Facts:
    facts: Facts = {}
    if messages := _sent(request):
        facts["history_length"] = len(messages)
        facts["exchange"] = Exchange(messages, reply)
    # A reply in a form that we do not know shows no calls, which is not to say that it had none.
    if reply and reply.startswith(("{", "[")) and (names := _called(parsed(reply, object))):
        facts |= requested_tools(names)
    return facts


def _sent(request: str | None) -> list[msgspec.Raw] | None:
    wrapped = parsed(request, _Request)
    messages = wrapped.messages if wrapped else parsed(request, list[msgspec.Raw])
    if messages and len(messages) == 1 and memoryview(messages[0])[0] == ord("["):
        return parsed(bytes(messages[0]).decode(), list[msgspec.Raw])  # LangChain's batch of one
    return messages


def _called(value: Any, depth: int = 0) -> list[object]:
    """The names of the tools that a reply asks for."""
    if depth > 8 or not isinstance(value, dict | list):
        return []
    if isinstance(value, list):
        return [name for item in value for name in _called(item, depth + 1)]
    if isinstance(function := value.get("function"), dict):
        return [function.get("name")]
    if isinstance(call := value.get("tool_call"), dict):
        return [call.get("tool_name")]
    if value.get("type") in _CALL_TYPES:
        return [value.get("name")]
    inner = value.get("tool_calls") or [value.get(key) for key in _HOLDERS]
    return _called(inner, depth + 1)
