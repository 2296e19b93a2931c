"""Copies each message of ADK's requests as it is sent, and sizes it when the export asks."""

from typing import Any

import msgspec
from google.genai.types import Content, Part

from turnscope_core.fingerprints import as_builtin
from turnscope_core.prompts.head import Instruction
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
_NO_PARTS = (Part(),)

# The payloads of some messages. ADK copies its messages for each request but shares these, so two
# outlines of the same messages compare by identity, without being read.
Outline = list[Any]


def outline_of(contents: list[Content]) -> Outline:
    # This runs on every message of every request, and pydantic's attributes are slow to read.
    return [
        function.__dict__
        if (function := part["function_response"] or part["function_call"])
        else part["text"] or part
        for content in contents
        for each in content.parts or _NO_PARTS
        for part in [each.__dict__]
    ]


class SentMessage:
    __slots__ = ("_state", "outline")

    def __init__(self, content: Content) -> None:
        # With dictionaries of its own, so that a result that is cut down in place is noticed.
        self.outline: Outline = []
        texts: list[str] = []
        pieces: list[Piece] = []
        for each in content.parts or _NO_PARTS:
            part = each.__dict__
            if function := part["function_response"] or part["function_call"]:
                fields = function.__dict__
                is_result = function is part["function_response"]
                name, key = fields["name"], "response" if is_result else "args"
                payload = fields[key]
                self.outline.append(
                    {**fields, key: {**payload} if type(payload) is dict else payload}
                )
                pieces.append((result_label(name) if is_result else MODEL, _json([name, payload])))
                pieces += map(_media, fields.get("parts") or ())
            elif text := part["text"]:
                self.outline.append(text)
                # Whether thinking is counted again depends on the provider, and shows in the
                # rise in tokens.
                if not part["thought"]:
                    texts.append(text)
            else:
                self.outline.append({**part})
                pieces += _other_pieces(each)
        self._state: Message | list[Any] = [texts, pieces, content.role == "model"]

    def sized(self) -> Message:
        if isinstance(state := self._state, list):  # read once, since two threads may be here
            texts, pieces, is_reply = state
            pieces = text_pieces(texts, is_reply=is_reply) + pieces
            state = self._state = Message.of(pieces, is_reply=is_reply)
        return state


class SentHistory:
    """Messages that only grow in number, and so serve several requests."""

    def __init__(self) -> None:
        self.messages: list[SentMessage] = []
        self._summed: dict[int, History] = {}  # the latest sum, by its number of messages

    def describe(self, count: int, instruction: Instruction, key: bytes) -> tuple[Instruction, str]:
        """The whole instruction and `prompt_messages`, of the request that held so many."""
        try:
            summed, history = self._summed.popitem()  # which no other thread can then change
        except KeyError:
            summed, history = 0, History()
        if count < summed:  # a pass that ended after a later one
            summed, history = 0, History()
        for message in self.messages[summed:count]:
            history.append(message.sized())
        described = history.with_late(instruction), history.column(key)
        self._summed[count] = history
        return described


def _other_pieces(part: Part) -> list[Piece]:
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
