"""Estimates a text's tokens without a tokenizer. Mostly the proportions between texts matter."""

from string import ascii_letters, digits
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

MEDIA_SIZE = 258  # an image or a page on Gemini, for want of the provider's own count
_LONGEST_READ, _SAMPLES = 768, 6


def _kind(byte: int) -> str:
    if byte >= 0xE0:  # the first byte of a character such as a Chinese one
        return "#"
    if byte >= 0xC0 or chr(byte) in ascii_letters:
        return "a"
    return "." if chr(byte) in digits or byte > 0x20 else " "


_KINDS = "".join(map(_kind, range(256))).encode()
_CONTINUATIONS = bytes(range(0x80, 0xC0))
_LETTERS_ALONE = bytes.maketrans(b".#", b"  ")


def size_of(text: bytes, *, may_sample: bool = True) -> int:
    """Count words, digits and punctuation: JSON has twice the tokens of prose that is as long."""
    read = text
    if may_sample and len(text) > _LONGEST_READ:
        starts = range(0, len(text), -(-len(text) // _SAMPLES))
        read = b"".join([text[at : at + _LONGEST_READ // _SAMPLES] for at in starts])
    kinds = (b" " + read).translate(_KINDS, _CONTINUATIONS)
    tokens = kinds.translate(_LETTERS_ALONE).count(b" a") + 0.72 * kinds.count(b".")
    if long_words := kinds.count(b"aaaaaaaa"):
        tokens += 0.7 * long_words + 2.6 * kinds.count(b"a" * 16)
    if not read.isascii():
        tokens += kinds.count(b"#")
    return max(round(tokens * len(text) / len(read)), 1) if text else 0


def utf8(text: str) -> bytes:
    return text.encode(errors="replace")


def remember(memory: dict[K, V], key: K, value: V, most: int = 1024) -> V:
    """Keep a measurement, in a memory that is emptied when it is full."""
    if len(memory) >= most:
        memory.clear()
    memory[key] = value
    return value
