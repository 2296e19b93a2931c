"""Finds what may be a time, an id or a counter in text.

Every pattern begins with a literal or a small set of characters, which `re` skips to quickly, and
every repeat in it is bounded, so the work is linear in the length of the text.
"""

import re
from collections.abc import Iterator
from string import ascii_lowercase, digits
from typing import NamedTuple

from turnscope_core.loops.names import THINGS, Meaning


class Found(NamedTuple):
    start: int
    end: int
    meaning: Meaning
    label: str


_TIMESTAMP, _DURATION = "a timestamp", "a duration"
_UNIT = (
    r"(?:[mnµμu]?s|(?:milli|micro|nano|m)?sec(?:ond)?s?|min(?:ute)?s?|millis|h(?:ou)?rs?"
    r"|h(?: ?\d\d?m)?)\b"
)
_NUMBERS = re.compile(
    r"\d(?<![\w.]\d)(?:"
    # A time of day, with the date before it where that is written in digits, year first.
    r"(?P<clock>(?:\d{3}[-/]\d\d[-/]\d\d[T _]\d\d[:.-]\d\d(?:[:.-]\d\d)?"
    r"|(?<=2)0\d\d[01]\d[0-3]\d[T_-]?[0-2]\d[0-5]\d[0-5]\d(?!\d)"
    r"|\d?:[0-5]\d(?::\d\d)?(?!\d))(?:[.,:]\d{1,9})?(?: ?[AaPp][Mm]\b)?)"
    r"|(?P<epoch>(?<=1)[6-9]\d{8}(?:\d{3}){0,3}(?:\.\d{1,9})?(?!\w| ?/| of | bytes))"
    r"|(?P<duration>\d{0,9}(?:[.,]\d{1,18})?(?:e-\d\d)?"
    rf"(?:(?:(?:h ?\d\d?)?m ?[\d.]{{1,12}})? ?{_UNIT}|(?P<minutes>m\b)))"
    r")"
)
_BEFORE_MINUTES = ("for ", "after ", "in ", "took ")  # elsewhere, `5m` may be metres or millions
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
_WORD_CHARACTERS = ascii_lowercase + digits
_HEX = re.compile(r"[0-9a-f]{8,64}")
_PREFIXED = re.compile(
    r"(?:req|request|trace|corr|chatcmpl|resp)[-_]"
    r"(?:(?=[a-z-]{0,40}\d)[\w-]{1,80}|(?<=req_)[a-z]{8,80}\b)"
)
_HASH_BEFORE = re.compile(r"(?:commit|sha\d{0,3}|md5|hash|checksum|cursor|token|version)\W{0,4}$")
_GAP = r"""[ :=#*'"(\[<]{1,5}"""
_TOKEN = r"(?=[a-z_-]{0,40}\d)\w[\w-]{0,80}"
_PHRASES = re.compile(
    r"(?:attempt|retry|retries|try|failure|poll|call|check|error(?= #))(?: (?:count|number|no\.?))?"
    rf"{_GAP}(?P<counter>\d{{1,6}})\b(?!%|\.\d)"
    r"|(?:took|elapsed) (?P<time>\d[\d.]{0,20})"
    r"|(?:request|req|trace|span|correlation|process|ray|error|log|incident)[ _-]?id(?: is| was)?"
    rf"(?:{_GAP}(?={_TOKEN})|[:=] ?)(?P<id>\w[\w-]{{0,80}})"
    r"|(?:request|req|trace|correlation|process|pid|reference|ref|incident)"
    rf"{_GAP}(?P<bare>{_TOKEN})(?![\w/%-]| of |\.\d)"
)
_MEANING_OF_GROUP = {"counter": Meaning.COUNTER, "time": Meaning.TIME}
_COUNTED = re.compile(
    r"\d(?<!\w\d)\d{0,5}(?=(?:st|nd|rd|th) (?:attempt|try|retry|time|failure|check)"
    r"|(?:/\d{1,6})? (?:failed |consecutive )?(?:attempt|retr[iy]|tries|try\b|times\b|polls\b)"
    r"| (?:consecutive failures|failures (?:so far|in a row)))"
    r"|\[(?:\d{2,7}(?=\]:)|(?<![^\n]\[)\d{4,7}(?=\] ))"  # a process at the start of a log's line
)
_PAIR = re.compile(
    r"""[:=] ?(?:UUID\()?\\?(?:(["'])([^"'\\\n]{1,128})|([\w.+-]{1,128}(?:/\d{1,9})?))"""
    r"|>([^<>\s]{1,128})</"
)
# A short word in which letters and digits alternate, as they seldom do in a name.
_SCRAMBLED = re.compile(
    r"(?<![0-9a-z])(?=[0-9a-z]{6})(?!\d{1,12}[a-z]{1,2}\b)[0-9a-z]{0,40}\d[a-z][0-9a-z]{0,40}"
)
_INCIDENTAL = re.compile(
    rf"(?:(?:\d\.\d{{1,3}}:|port )(?=[3-6]\d{{4}}\b)|/(?=tmp\w{{6}})|\bid{_GAP}(?={_TOKEN})"
    r"|\b(?:position|offset|char|character) (?=\d))(\w[\w-]{0,80})"
)
_QUOTED = re.compile(r"""(?<!\w)["'`]([^"'`\n]{2,200})["'`]|: ([\w./-]{2,200}):""")
_CODE = re.compile(r"(?i:confirmation|code|reference|ref|locator)(?: is|:)? ([A-Z]{5,12})\b")
_KEY_BACKWARDS = re.compile(r""" ?["']?\\?([\w-]{0,63}[A-Za-z_])""")
_MADE = re.compile(
    rf"(?:\b(?:{'|'.join(sorted(THINGS))}|id|number|as|created)(?: is)?{_GAP}"
    rf"|#|\b[a-z]{{1,10}}[-_](?=\d)|/(?=\d))"
    rf"({_TOKEN})(?!\w|/\d| of |%|\.\d)"
)
_ACKNOWLEDGEMENT = re.compile(
    r"\b(?:created|sent|saved|queued|added|inserted|submitted|booked|posted|scheduled|placed|filed"
    r"|opened|confirmed)\b"
)


def times(text: str, *, has_failed: bool) -> Iterator[Found]:
    """Timestamps and durations, other than those that say how far some work has come."""
    for match in _NUMBERS.finditer(text):
        start, end = match.span()
        if match.lastgroup == "clock" and end - start < 19:
            date = _DATE_BEFORE.search(text, max(start - 40, 0), start)
            start = date.start() if date else start
        if match["minutes"] and not text.endswith(_BEFORE_MINUTES, 0, start):
            continue
        is_moving = _MOVING_BEFORE.search(text, max(start - 14, 0), start)
        if has_failed or not (is_moving or _MOVING_AFTER.match(text, end)):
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
            meaning = _MEANING_OF_GROUP.get(str(group), Meaning.REQUEST_ID)
            yield Found(*match.span(group), meaning, meaning.value)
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
        before = lower[max(start - 40, 0) : start]
        start -= len(before) - len(before.rstrip(_WORD_CHARACTERS))
        is_id = end - start >= 20 or _HEX.fullmatch(lower, start, end)
        if is_id and not _HASH_BEFORE.search(lower, max(start - 14, 0), start):
            yield Found(start, end, Meaning.ID, Meaning.ID.value)


def new_things(text: str, lower: str) -> Iterator[Found]:
    """The ids in an acknowledgement, such as `Created ticket 1042`."""
    for match in (*_MADE.finditer(lower), *_SCRAMBLED.finditer(lower), *_CODE.finditer(text)):
        yield Found(*match.span(match.lastindex or 0), Meaning.ID, Meaning.ID.value)


def incidentals(lower: str) -> Iterator[Found]:
    """What tells one occurrence of an error from the next: ids, ports and temporary names."""
    for match in (*_INCIDENTAL.finditer(lower), *_SCRAMBLED.finditer(lower)):
        yield Found(*match.span(match.lastindex or 0), Meaning.ID, Meaning.ID.value)


def acknowledges(lower: str) -> bool:
    return bool(_ACKNOWLEDGEMENT.search(lower, 0, 80))


def pairs(text: str) -> Iterator[tuple[str, int, int]]:
    """Each key and where its value lies, in log fields, headers, reprs and JSON inside text."""
    at = 0
    while match := _PAIR.search(text, at):
        at = match.start() + 1
        if key := _KEY_BACKWARDS.match(text[max(at - 48, 0) : at - 1][::-1]):
            yield key[1][::-1], *match.span(match.lastindex or 0)


def echoes(lower: str, values: frozenset[str]) -> Iterator[Found]:
    """Where the text repeats one of these values as whole words, or quotes a part of one."""
    for value in values:
        start = lower.find(value)
        while start >= 0:
            end = start + len(value)
            if not (lower[start - 1 : start].isalnum() or lower[end : end + 1].isalnum()):
                yield Found(start, end, Meaning.PLAIN, "")
            start = lower.find(value, end)
    for match in _QUOTED.finditer(lower):
        if any(match[match.lastindex or 0] in value for value in values):
            yield Found(*match.span(match.lastindex or 0), Meaning.PLAIN, "")
