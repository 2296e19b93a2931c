"""Sizes the messages of ADK's requests, each once, when the export thread asks."""

from typing import Any

import msgspec
from google.genai.types import Content, Part

from turnscope_core.fingerprints import as_builtin
from turnscope_core.prompts.history import (
    MEDIA,
    MODEL,
    History,
    Message,
    Piece,
    result_label,
    text_pieces,
)
from turnscope_core.prompts.sizes import utf8
from turnscope_core.vocabulary import CODE_TOOL

_to_json = msgspec.json.Encoder(enc_hook=as_builtin).encode


class SentMessage:
    __slots__ = ("_state",)

    def __init__(self, content: Content, payloads: list[Any]) -> None:
        """`payloads` has each part's text or fields as they were sent, which the app may edit."""
        self._state: Message | list[Any] = [content, payloads]

    def sized(self) -> Message:
        if isinstance(state := self._state, list):
            state = self._state = _message(*state)
        return state


class SentHistory:
    """Messages that only grow in number, and so serve several requests."""

    def __init__(self) -> None:
        self.messages: list[SentMessage] = []
        self._history, self._count = History(), 0

    def up_to(self, count: int) -> History:
        if count < self._count:  # a pass that ended after a later one
            self._history, self._count = History(), 0
        for message in self.messages[self._count : count]:
            self._history.append(message.sized())
            self._count += 1
        return self._history


def _message(content: Content, payloads: list[Any]) -> Message:
    is_reply = content.role == "model"
    parts = list(zip(content.parts or (), payloads, strict=False))
    # Whether thinking is counted again depends on the provider, and shows in the rise in tokens.
    texts = [sent for part, sent in parts if isinstance(sent, str) and not part.thought]
    pieces = text_pieces(texts, is_reply=is_reply)
    for part, sent in parts:
        if not isinstance(sent, str):
            pieces += _other_pieces(part, sent)
    return Message.of(pieces, is_reply=is_reply)


def _other_pieces(part: Part, fields: dict[str, Any]) -> list[Piece]:
    if "response" in fields:
        name, media = fields["name"], map(_media, fields.get("parts") or ())
        return [(result_label(name), _json([name, fields["response"]])), *media]
    if "args" in fields:
        return [(MODEL, _json([fields["name"], fields["args"]]))]
    if code := part.executable_code:
        return [(MODEL, utf8(code.code or ""))]
    if run := part.code_execution_result:
        return [(result_label(CODE_TOOL), utf8(run.output or ""))]
    return [_media(part)] if part.inline_data or part.file_data else []


def _media(part: Any) -> Piece:
    if part.inline_data:
        data = part.inline_data.data or b""
        return MEDIA, b"%d %b" % (len(data), data[:: len(data) // 4096 + 1])  # it may be a video
    return MEDIA, utf8(part.file_data.file_uri or "") if part.file_data else b""


def _json(value: object) -> bytes:
    try:
        return _to_json(value)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return utf8(repr(value))
