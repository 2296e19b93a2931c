"""The start of a prompt: its instruction and its tools' declarations."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

import msgspec

from turnscope_core.prompts.sizes import size_of, utf8

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
# Each begins with a digit, which lets the search skip prose quickly.
_TIME_OR_DATE = re.compile(
    r"\d(?:\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm]\b)?"
    r"|\d{0,3}[-/.]\d\d?[-/.]\d{1,4}|\d{7}T\d{4,6}"
    r"|(?<=\b[12])\d{9}(?:\d{3}){0,3}(?:\.\d+)?\b"  # since 1970
    rf"|\d?(?:st|nd|rd|th)?(?:,| {_MONTH},?)? 20\d\d\b)"
)
_MASK = "\0"
_NAMES_BEFORE_MASK = re.compile(
    rf"(?:(?:{_MONTH}|(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{{0,6}})[ ,]+)+(?:\d\d? )?$"
)


def keyed_hash(data: bytes, key: bytes) -> int:
    """Short, since it is only ever compared with its neighbours and is stored for every pass."""
    return int.from_bytes(blake2b(data, key=key, digest_size=4).digest())


class Instruction(NamedTuple):
    size: int
    hash: int
    clockless_hash: int  # without its times and dates

    @classmethod
    def of(cls, text: str, key: bytes) -> "Instruction":
        data = utf8(text)
        *before_clocks, rest = _TIME_OR_DATE.split(text)
        kept = [each[:-32] + _NAMES_BEFORE_MASK.sub("", each[-32:]) for each in before_clocks]
        whole = keyed_hash(data, key)
        clockless = keyed_hash(utf8(_MASK.join([*kept, rest])), key) if kept else whole
        return cls(size_of(data), whole, clockless)


class Declaration(NamedTuple):
    name: str
    size: int
    digest: bytes

    @classmethod
    def of(cls, name: str, json: bytes) -> "Declaration":
        return cls(name, size_of(json), blake2b(json, digest_size=8).digest())


class Tools(NamedTuple):
    size: int
    hash: int
    unordered_hash: int
    column: str | None  # `prompt_tools`: each one's size, in the order sent

    @classmethod
    def of(cls, declarations: Sequence[Declaration], key: bytes) -> "Tools":
        sizes: Counter[str] = Counter()
        for each in declarations:
            sizes[each.name] += each.size
        digests = [each.digest for each in declarations]
        return cls(
            sizes.total(),
            keyed_hash(b"".join(digests), key),
            keyed_hash(b"".join(sorted(digests)), key),
            msgspec.json.encode(dict(sizes)).decode() if sizes else None,
        )


@lru_cache(maxsize=256)
def head_column(
    instruction: Instruction,
    tools: Tools,
    key: bytes,
    *,
    is_partial: bool = False,
    has_explicit_cache: bool = False,
) -> str:
    """`prompt_head`. A partial request was sent with something that could not be seen."""
    described = {
        "key": keyed_hash(b"key", key),  # hashes under different keys cannot be compared
        "instruction_size": instruction.size,
        "instruction": instruction.hash,
        "clockless": instruction.clockless_hash,
        "tools_size": tools.size,
        "tools": tools.hash,
        "unordered": tools.unordered_hash,
    }
    flags = {"is_partial": is_partial, "has_explicit_cache": has_explicit_cache}
    return msgspec.json.encode(described | {name: True for name in flags if flags[name]}).decode()
