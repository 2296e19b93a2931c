"""Parses JSON into typed shapes, forgiving what real producers get wrong."""

import json
import re
from typing import Any, TypeVar

import msgspec

from turnscope_ingest.otlp.rows import DecodeError

T = TypeVar("T")

_SURROGATE = re.compile("[\ud800-\udfff]")
_SNAKE = re.compile("_([a-z])")


class JsonSyntaxError(DecodeError):
    def __init__(self, fault: str, line: int = 1, *, has_more: bool = False) -> None:
        super().__init__(f"not valid JSON: {fault}")
        self.line = line
        self.has_more = has_more  # whether a whole value came before the fault


def parse(body: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    """Strict and fast first. Raises `DecodeError`."""
    try:
        try:
            if not body.isascii():
                body.decode()  # msgspec checks only the strings that it builds
            return decoder.decode(body)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeDecodeError):
            return decoder.decode(repair(body))
    except msgspec.DecodeError as error:
        raise DecodeError(f"not trace JSON: {error}") from None
    except RecursionError:
        raise DecodeError("not trace JSON: it is nested too deeply") from None


def repair(body: bytes) -> bytes:
    """Fix invalid UTF-8, halves of surrogate pairs, bare NaN, a BOM and snake_case keys."""
    text = body.decode("utf-8-sig", errors="replace")
    try:
        value = json.loads(text, parse_constant=str, object_pairs_hook=_camel_case, strict=False)
        return _SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)).encode()
    except json.JSONDecodeError as error:
        is_cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        fault = "it is cut short" if is_cut else error.msg.lower().removesuffix(" at")
        has_more = error.msg == "Extra data"
        raise JsonSyntaxError(fault, error.lineno, has_more=has_more) from None
    except RecursionError:
        raise JsonSyntaxError("it is nested too deeply") from None
    except ValueError:
        raise JsonSyntaxError("a number has too many digits") from None


def _camel_case(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # Attribute names are values in these formats, never keys, so no user's text is renamed.
    return {_SNAKE.sub(lambda m: m[1].upper(), k) if "_" in k else k: v for k, v in pairs}
