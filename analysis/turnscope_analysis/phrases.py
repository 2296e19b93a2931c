"""Wording that the report, the commands, the notifications and the dashboard share."""

from turnscope_analysis.incidents import format_value
from turnscope_analysis.sql import Row
from turnscope_core.text import dollars

_LONGEST_NAME = 80


def named(name: str | None) -> str:
    """A name from a trace, cut to a length that a page can hold."""
    if not name:
        return "(none)"
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def whose(row: Row) -> str:
    """Such as `shop / support (prod)`."""
    names = dict.fromkeys(named(row[name]) for name in ("service", "agent") if row[name])
    environment = f" ({named(row['environment'])})" if row.get("environment") else ""
    return (" / ".join(names) or "an unnamed service") + environment


def incident_heading(incident: Row) -> str:
    """Its title, and where it is. The title of a silence names its service already."""
    if incident["kind"] != "silence":
        return f"{incident['title']}, in {whose(incident)}"
    environment = incident["environment"]
    return f"{incident['title']}{f', in {named(environment)}' if environment else ''}"


def figure_text(value: float | None, unit: str) -> str:
    """`format_value`, and the unit `ratio`, whose second decimal matters."""
    return f"{value:.2f}" if unit == "ratio" and value is not None else format_value(value, unit)


def signed_dollars(amount: float) -> str:
    text = dollars(amount)
    return text if text.startswith("-") or text == "$0.00" else f"+{text}"
