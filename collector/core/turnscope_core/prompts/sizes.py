"""Estimates a text's tokens without a tokenizer. Only the proportions between texts matter."""

from string import ascii_letters, digits

MEDIA_SIZE = 258  # an image or a page on Gemini, for want of the provider's own count
_LONGEST_READ, _SAMPLES = 2048, 8


def _kind(byte: int) -> str:
    if byte >= 0xE0:  # the first byte of a character such as a Chinese one
        return "#"
    if byte >= 0xC0 or chr(byte) in ascii_letters:
        return "a"
    return "0" if chr(byte) in digits else " " if byte <= 0x20 else "."


_KINDS = "".join(map(_kind, range(256))).encode()
_CONTINUATIONS = bytes(range(0x80, 0xC0))


def size_of(text: bytes) -> int:
    """Count words, digits and punctuation: JSON has twice the tokens of prose that is as long."""
    read = text
    if len(text) > _LONGEST_READ:
        starts = range(0, len(text), -(-len(text) // _SAMPLES))
        read = b"".join([text[at : at + _LONGEST_READ // _SAMPLES] for at in starts])
    count = (b" " + read).translate(_KINDS, _CONTINUATIONS).count
    tokens = (
        count(b" a") + count(b".a") + count(b"0a")
        + 0.7 * count(b"aaaaaaaa")
        + 0.8 * count(b"0") + 0.7 * count(b".") + count(b"#")
    )  # fmt: skip
    return max(round(tokens * len(text) / len(read)), 1) if text else 0


def utf8(text: str) -> bytes:
    return text.encode(errors="replace")
