"""Replaces what matches a pattern, seeing through the escapes of JSON held in text."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc

from turnscope_core.errors import TurnscopeError

MARK = "[redacted]"
# JSON inside JSON doubles the backslashes at each level.
_ESCAPE = re.compile(r"""\\{1,15}(u[0-9a-fA-F]{4}|[nrtbf"'/])""")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}
_FENCE = "\uffff"  # a noncharacter, put round each match to find where it is


class Redactor:
    """Patterns run on RE2, whose time is linear, so no span can stall the receiver."""

    def __init__(self, patterns: Sequence[str]) -> None:
        for pattern in patterns:
            if "\b" in pattern:
                raise TurnscopeError(
                    f"[content] patterns: in `{pattern}`, TOML has read \\b as a backspace. "
                    "Put the pattern in single quotes."
                )
            try:
                matches_nothing = pc.match_substring_regex("", pattern).as_py()
            except pa.ArrowInvalid as error:
                raise TurnscopeError(
                    f"[content] patterns: `{pattern}` cannot be used. {error}. "
                    "Write it in RE2 syntax, which has no look-around or back-references."
                ) from None
            if matches_nothing:
                raise TurnscopeError(
                    f"[content] patterns: `{pattern}` matches empty text. Use + in place of *."
                )
        self._pattern = "|".join(f"(?:{pattern})" for pattern in patterns)

    def redact(self, texts: pa.Array) -> pa.Array:
        has_escapes = pc.fill_null(pc.match_substring(texts, "\\"), False)
        if has_escapes.true_count:
            escaped = texts.filter(has_escapes).to_pylist()
            texts = pc.replace_with_mask(texts, has_escapes, self._redact_escaped(escaped))
        return pc.replace_substring_regex(texts, self._pattern, MARK)

    def redact_list(self, texts: list[str]) -> list[str]:
        redacted: list[str] = self.redact(pa.array(texts, pa.string())).to_pylist()
        return redacted

    def _redact_escaped(self, texts: list[str]) -> pa.Array:
        r"""In `"tel:\n555-0100"` no word starts at the 5, and `Jos\u00e9` is not `José`."""
        plain = [_ESCAPE.sub(_unescape, text).replace(_FENCE, "\ufffd") for text in texts]
        fenced = pc.replace_substring_regex(plain, self._pattern, f"{_FENCE}\\0{_FENCE}")
        return pa.array(list(map(_cut_out, texts, fenced.to_pylist())), pa.string())


def _unescape(escape: re.Match[str]) -> str:
    """Always one character."""
    if len(escape[1]) == 1:
        return _CONTROLS.get(escape[1], escape[1])
    code = int(escape[1][1:], 16)
    return "\ufffd" if 0xD800 <= code <= 0xDFFF else chr(code)


def _cut_out(text: str, fenced: str) -> str:
    """`text` without the parts that are fenced in its unescaped form."""
    if _FENCE not in fenced:
        return text
    # Where each escape stands in the unescaped form, and how much longer `text` is after it.
    places, excess = [], [0]
    for escape in _ESCAPE.finditer(text):
        places.append(escape.start() - excess[-1])
        excess.append(excess[-1] + len(escape[0]) - 1)
    edges = [0, *accumulate(map(len, fenced.split(_FENCE)))]
    edges = [edge + excess[bisect_left(places, edge)] for edge in edges]
    return MARK.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
