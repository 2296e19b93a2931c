"""How values read on a page. What is unknown reads as a dash, never as zero."""

import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from turnscope_analysis.incidents import format_value
from turnscope_core.text import UNKNOWN, counted, dollars, duration, printable
from turnscope_core.times import utc_now

_LONGEST_CONTENT = 20_000


def readable(text: str) -> str:
    """Lines and tabs stay; characters that would hide or reorder text are spelt out."""
    lines = text.replace("\r\n", "\n").split("\n")
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in lines)


def name(text: str | None) -> str:
    return text or UNKNOWN


def words(identifier: str | None) -> str:
    return name(identifier).replace("_", " ")


def whole(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def decimal(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.2f}"


def cost(usd: float | None, unpriced: int | None) -> str:
    """With a plus when `unpriced` turns or passes are missing from it."""
    return dollars(usd) + ("+" if unpriced and usd is not None else "")


def times(ratio: float | None) -> str:
    return UNKNOWN if ratio is None else f"×{ratio:,.2f}"


def percent(share: float | None) -> str:
    """Only none reads 0%, and only all reads 100%."""
    if share is None:
        return UNKNOWN
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.0%}" if share in (0, 1) else f"{share:.1%}"


def when(moment: datetime | None, seconds: bool = False) -> str:
    if moment is None:
        return UNKNOWN
    year = "" if moment.year == datetime.now(UTC).year else f" {moment.year}"
    return f"{moment:%b %d}{year} {moment:%H:%M}" + (f":{moment:%S}" if seconds else "")


def ago(moment: datetime) -> str:
    elapsed = utc_now() - moment
    return "just now" if elapsed < timedelta(minutes=1) else f"{length(elapsed)} ago"


def length(span: timedelta) -> str:
    minutes = round(span / timedelta(minutes=1))
    if minutes < 60 or (minutes < 120 and minutes % 60):
        return counted(minutes, "minute")
    hours = round(minutes / 60)
    return counted(hours, "hour") if hours < 48 else counted(round(hours / 24), "day")


def content(text: str) -> str:
    """Captured text: indented if it is JSON, and cut where a page would drown in it."""
    if text.startswith(("{", "[")) and len(text) <= _LONGEST_CONTENT:
        try:
            return json.dumps(json.loads(text), indent=2, ensure_ascii=False)
        except (ValueError, RecursionError):
            return text
    rest = len(text) - _LONGEST_CONTENT
    return text if rest <= 0 else f"{text[:_LONGEST_CONTENT]}\n… and {rest:,} more characters"


def cell(value: Any) -> str:
    """Any value of a query's result, with all its digits."""
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)


FORMATS: dict[str, Callable[..., str]] = {
    each.__name__: each
    for each in (ago, content, cost, counted, dollars, duration, format_value, when, whole, words)
}
