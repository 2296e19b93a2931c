"""Cuts a tool's result down to a size, and tells the model that it did."""

from functools import partial
from typing import Any

import msgspec

from turnscope_core.fingerprints import as_builtin
from turnscope_core.prompts.sizes import size_of, utf8

_NOTICE_KEY = "result_was_cut"
_SMALLEST_SHARE = 24  # bytes, below which a field is not worth keeping
_DEEPEST = 40
_to_json = msgspec.json.Encoder(enc_hook=as_builtin).encode
# A limit must hold for a result whose parts differ, which a sample would misjudge.
_size_of = partial(size_of, may_sample=False)


def cut_result(result: dict[str, Any], most_tokens: int) -> dict[str, Any] | None:
    """A copy of about `most_tokens`, its notice included. None if the result fits as it is."""
    try:
        data = _to_json(result)
    except (TypeError, ValueError, OverflowError, RecursionError):
        data = _to_json({"result": utf8(repr(result)).decode()})
    if (tokens := _size_of(data)) <= most_tokens:
        return None
    notice = {
        _NOTICE_KEY: f"Only the start of this result is shown: it had about {tokens} tokens, and "
        f"the limit is {most_tokens}. The same call will be cut again. If you need more, ask for "
        "a smaller part."
    }
    wanted = max(most_tokens - _size_of(_to_json(notice)), most_tokens // 4)
    whole, room = msgspec.json.decode(data), len(data) * wanted // tokens
    kept = _shrunk(whole, room)
    while room and (size := _size_of(_to_json(kept))) > wanted:  # its start is denser than the rest
        room = min(room * wanted // size, room * 49 // 50)
        kept = _shrunk(whole, room)
    shorter = {**kept, **notice}
    return shorter if _size_of(_to_json(shorter)) < tokens else None


def _shrunk(value: Any, room: int, depth: int = 0) -> Any:
    """The start of a value, in about `room` bytes of JSON and in the same shape."""
    if _bytes(value) <= room or not isinstance(value, str | list | dict):
        return value
    if isinstance(value, str):
        start = utf8(value)[: len(utf8(value)) * max(room - 3, 0) // _bytes(value)]
        return start.decode(errors="ignore") + "…"
    if depth >= _DEEPEST:
        return _shrunk(_to_json(value).decode(), room)
    if isinstance(value, dict):
        return _shrunk_fields(value, room, depth + 1)
    items: list[Any] = []
    for item in value:
        if (size := _bytes(item) + 1) > room:
            # Half a record misleads, so one is cut only where much of the room would go unused.
            if not items or room > 10 * _SMALLEST_SHARE:
                items.append(_shrunk(item, room, depth + 1))
            break
        items.append(item)
        room -= size
    return items


def _shrunk_fields(fields: dict[str, Any], room: int, depth: int) -> dict[str, Any]:
    """Short fields, such as a status or a page token, stay whole. Long ones share what is left."""
    sizes: dict[str, int] = {}
    spare = room
    for key, value in fields.items():
        size = _bytes(value)
        spare -= _bytes(key) + 2 + min(size, _SMALLEST_SHARE)
        if spare < 0 and (sizes or _bytes(key) > room):
            break
        sizes[key] = size
        room -= _bytes(key) + 2
    shares = {}
    for place, key in enumerate(sorted(sizes, key=sizes.__getitem__)):
        shares[key] = min(sizes[key], max(room, 0) // (len(sizes) - place))
        room -= shares[key]
    return {key: _shrunk(fields[key], shares[key], depth) for key in sizes}


def _bytes(value: Any) -> int:
    return len(_to_json(value))
