"""Finds what may be a time, an id or a counter in text.

Every pattern begins with a literal or a small set of characters, which `re` skips to quickly, and
every repeat in it is bounded, so the work is linear in the length of the text.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from turnscope_core.loops.names import THINGS, Meaning


class Found(NamedTuple):
    start: int
    end: int
    meaning: Meaning
    label: str


_TIMESTAMP, _DURATION = "a timestamp", "a duration"
_UNIT = r"(?:[mnµμu]?s|(?:milli|micro|nano|m)?sec(?:ond)?s?|min(?:ute)?s?|millis)\b"
_NUMBERS = re.compile(
    r"\d(?<![\w.]\d)(?:"
    # A time of day, with the date before it in its two ISO forms.
    r"(?P<clock>(?:(?:\d{3}-\d\d-\d\d[T _]\d\d[:-]\d\d(?:[:-]\d\d)?|\d{7}[T_-]\d{6}"
    r"|\d?:\d\d(?::\d\d|(?= ?[AaPp][Mm]\b)))(?:[.,:]\d{1,9})?(?: ?[AaPp][Mm]\b)?))"
    r"|(?P<epoch>(?<=1)[6-9]\d{8}(?:\d{3}){0,3}(?:\.\d{1,9})?(?!\w| ?/| of | bytes))"
    rf"|(?P<duration>\d{{0,9}}(?:[.,]\d{{1,18}})?(?:e-\d\d)?"
    rf"(?:(?:h ?\d\d?)?m ?[\d.]{{1,12}})? ?{_UNIT})"
    r")"
)
_MONTH = r"(?:Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_DATE_BEFORE = re.compile(
    r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
    rf"(?:\d{{1,4}}[-/. ](?:\d\d?|{_MONTH})[-/. ]\d{{1,4}}|{_MONTH}  ?\d\d?(?:,? \d{{4}})?"
    rf"|\b[IWEF]\d{{4}})"
    r"(?:,? |:| at )$"
)
_MOVING_BEFORE = re.compile(r"(?i)\b(?:eta|remaining|left|up to|until|through|cursor)\W{0,4}$")
_MOVING_AFTER = re.compile(r" (?:remaining|left|to go|of )")
_PRINTED = re.compile(
    r"datetime\.(?:datetime|time|timedelta)\([\w ,=.]{1,80}| at 0x[0-9a-fA-F]{6,16}"
)

# On text in lower case.
_RANDOM = re.compile(
    r"-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}\b"  # a UUID, after its first group
    r"|\d(?:[a-f]|(?<=[a-f]\d))[0-9a-z]{0,62}"
)
_WORD_START = re.compile(r"[0-9a-z]{0,40}$")
_HEX = re.compile(r"[0-9a-f]{8,64}")
_PREFIXED = re.compile(r"(?:req|request|trace|corr|chatcmpl|resp)[-_](?=[a-z-]{0,40}\d)[\w-]{1,80}")
_HASH_BEFORE = re.compile(r"(?:commit|sha\d{0,3}|md5|hash|checksum|cursor|token|version)\W{0,4}$")
_GAP = r"""[ :=#*'"(\[]{1,5}"""
_TOKEN = r"(?=[a-z_-]{0,40}\d)\w[\w-]{0,80}"
_PHRASES = re.compile(
    rf"(?:attempt|retry|retries|try|failure|poll|call)(?: (?:count|number|no\.?))?"
    rf"{_GAP}(?P<counter>\d{{1,6}})\b"
    rf"|(?:request|req|trace|span|correlation|process|ray|error|log|incident)[ _-]?id(?: is| was)?"
    rf"{_GAP}(?P<id>{_TOKEN})"
    rf"|(?:request|req|trace|correlation|process|pid|reference|ref)"
    rf"{_GAP}(?P<bare>{_TOKEN})(?![\w/-]| of )"
)
_COUNTED = re.compile(
    r"\d(?<!\w\d)\d{0,5}(?=(?:st|nd|rd|th) (?:attempt|try|retry|time|failure)"
    r"|(?:/\d{1,6})? (?:failed |consecutive )?(?:attempt|retr[iy]|tries|try\b))"
    r"|\[\d{2,7}(?=\]:)"  # a process in a line of syslog
)
_PAIR = re.compile(r"""[:=] ?(?:UUID\()?\\?(?:(["'])([^"'\\\n]{1,128})|([\w.+-]{1,128}))""")
_KEY_BEFORE = re.compile(r"""([A-Za-z_][\w-]{0,63})\\?["']? ?$""")
_MADE = re.compile(
    rf"(?:\b(?:{'|'.join(sorted(THINGS))}|id|number|as|created){_GAP}|#|\b[a-z]{{1,10}}[-_](?=\d)|/(?=\d))"
    rf"({_TOKEN})(?!\w|/\d| of |%|\.\d)"
)
_ACKNOWLEDGEMENT = re.compile(
    r"\b(?:created|sent|saved|queued|added|inserted|submitted|booked|posted|scheduled|placed|filed)\b"
)


def times(text: str) -> Iterator[Found]:
    """Timestamps and durations, other than those that say how far some work has come."""
    for match in _NUMBERS.finditer(text):
        start, end = match.span()
        if match.lastgroup == "clock" and end - start < 19:
            date = _DATE_BEFORE.search(text, max(start - 40, 0), start)
            start = date.start() if date else start
        is_moving = _MOVING_BEFORE.search(text, max(start - 14, 0), start)
        if not (is_moving or _MOVING_AFTER.match(text, end)):
            label = _DURATION if match.lastgroup == "duration" else _TIMESTAMP
            yield Found(start, end, Meaning.TIME, label)
    if "datetime." in text or " at 0x" in text:
        for match in _PRINTED.finditer(text):
            label = "an address" if match[0][0] == " " else _TIMESTAMP
            yield Found(*match.span(), Meaning.TIME, label)


def labelled(lower: str) -> Iterator[Found]:
    """Counters and request ids that the words beside them give away."""
    for match in _PHRASES.finditer(lower):
        start, group = match.start(), match.lastgroup or 0
        if not lower[start - 1 : start].isalpha():
            meaning = Meaning.COUNTER if group == "counter" else Meaning.REQUEST_ID
            yield Found(*match.span(group), meaning, meaning.value)
    if "]:" in lower or "attempt" in lower or "tr" in lower or " time" in lower or "fail" in lower:
        for match in _COUNTED.finditer(lower):
            meaning = Meaning.REQUEST_ID if match[0][0] == "[" else Meaning.COUNTER
            yield Found(*match.span(), meaning, meaning.value)
    if "_" in lower or "-" in lower:
        for match in _PREFIXED.finditer(lower):
            yield Found(*match.span(), Meaning.REQUEST_ID, Meaning.REQUEST_ID.value)


def random_ids(lower: str) -> Iterator[Found]:
    """UUIDs, and long words that mix letters and digits."""
    for match in _RANDOM.finditer(lower):
        start, end = match.span()
        if head := _WORD_START.search(lower, max(start - 40, 0), start):
            start = head.start()
        is_id = end - start >= 20 or _HEX.fullmatch(lower, start, end)
        if is_id and not _HASH_BEFORE.search(lower, max(start - 14, 0), start):
            yield Found(start, end, Meaning.ID, Meaning.ID.value)


def new_things(lower: str) -> Iterator[Found]:
    """The ids in an acknowledgement, such as `Created ticket 1042`."""
    for match in _MADE.finditer(lower):
        yield Found(*match.span(1), Meaning.ID, Meaning.ID.value)


def acknowledges(lower: str) -> bool:
    return bool(_ACKNOWLEDGEMENT.search(lower, 0, 80))


def pairs(text: str) -> Iterator[tuple[str, int, int]]:
    """Each key and where its value lies, in log fields, headers, reprs and JSON inside text."""
    at = 0
    while match := _PAIR.search(text, at):
        at = match.start() + 1
        if key := _KEY_BEFORE.search(text, max(at - 48, 0), at - 1):
            yield key[1], *match.span(match.lastindex or 0)


def echoes(text: str, values: frozenset[str]) -> Iterator[Found]:
    """Where the text quotes one of these values, as whole words."""
    for value in values:
        start = text.find(value)
        while start >= 0:
            end = start + len(value)
            if not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
                yield Found(start, end, Meaning.PLAIN, "")
            start = text.find(value, end)
