"""Turns a message, a tool's values or an error into the text that `capture_content` stores."""

import json
from collections.abc import Callable, Iterator

from pydantic_core import to_jsonable_python

from turnscope_agent.faults import describe, warn_once

MAX_CONTENT = 16_384  # characters of one captured value


def captured(value: object, redact: Callable[[str], str] | None) -> str | None:
    """Return a value as redacted text of a bounded length."""
    # Redacted before it is cut, so that a cut cannot hide a secret from the redactor.
    try:
        text = _as_text(value)
    except Exception:  # it contains itself, say
        return f"[unreadable {type(value).__name__}]"
    try:
        if text and redact:
            text = redact(text)
        if not isinstance(text, str):
            raise TypeError("a redactor returns text")
    except Exception as error:
        warn_once(f"turnscope left out content that it could not redact: {describe(error)}.")
        return "[redaction failed]"
    return text[:MAX_CONTENT] or None


def _as_text(value: object) -> str:
    if isinstance(value, str | BaseException):
        return str(value)
    plain = to_jsonable_python(_inert(value), bytes_mode="base64", serialize_unknown=True)
    return json.dumps(plain, ensure_ascii=False)


def _inert(value: object) -> object:
    """Replace iterators by their names, since pydantic would use them up."""
    if isinstance(value, dict):
        return {key: _inert(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_inert(item) for item in value]
    return repr(value) if isinstance(value, Iterator) else value
