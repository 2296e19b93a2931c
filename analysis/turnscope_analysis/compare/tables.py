"""A comparison's tables, for the terminal and the page."""

from turnscope_analysis.compare.comparison import Comparison
from turnscope_analysis.present.tables import Column, Table, number
from turnscope_analysis.present.values import format_value, whole

_VERDICTS = {"unclear": "no clear change", "unknown": "too little data"}
_COLUMNS = [
    Column("", "label"),
    number("Before", "before", str),
    number("After", "after", str),
    number("Change", "change", str),
    number("95% interval", "interval", str),
    Column("Verdict", "verdict", lambda verdict: _VERDICTS.get(verdict, verdict), "status"),
]


def changes_table(comparison: Comparison) -> Table:
    counts = whole(comparison.before_turns), whole(comparison.after_turns)
    rows = [("Finished turns", *counts, "", "", "")]
    rows += [
        (
            each.label,
            format_value(each.before, each.unit),
            format_value(each.after, each.unit),
            each.change,
            each.interval,
            each.verdict,
        )
        for each in comparison.changes
        if each.before is not None or each.after is not None
    ]
    fields = [column.field for column in _COLUMNS]
    return Table(_COLUMNS, [dict(zip(fields, row, strict=True)) for row in rows])
