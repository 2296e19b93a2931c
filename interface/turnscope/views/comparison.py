"""A comparison as a document, or as plain values for JSON."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from turnscope_analysis.compare import Comparison
from turnscope_analysis.documents import blocks as doc
from turnscope_analysis.incidents import FACTORS
from turnscope_analysis.phrases import figure_text, signed_dollars
from turnscope_core.text import dollars

_FACTOR_UNITS = {"passes": "ratio", "cache": "share", "price": "usd"}
_VERDICTS = {"unclear": "no clear change", "unknown": "too little data"}


def comparison_document(
    title: str, whole: Comparison, groups: Mapping[str, Comparison], notes: list[str]
) -> doc.Document:
    blocks = _blocks(whole)
    blocks += [
        doc.Section(name, [doc.Paragraph(group.summary), *_blocks(group)])
        for name, group in groups.items()
    ]
    return doc.Document(title, whole.summary, [*blocks, *(doc.Paragraph(n, True) for n in notes)])


def comparison_values(comparison: Comparison) -> dict[str, Any]:
    return {"summary": comparison.summary} | asdict(comparison)


def _blocks(comparison: Comparison) -> list[doc.Block]:
    rows = [
        [
            "Finished turns",
            f"{comparison.before_turns:,}",
            f"{comparison.after_turns:,}",
            "",
            "",
            "",
        ]
    ]
    rows += [
        [
            each.label,
            figure_text(each.before, each.unit),
            figure_text(each.after, each.unit),
            each.change,
            each.interval,
            _VERDICTS.get(each.verdict, each.verdict),
        ]
        for each in comparison.changes
        if each.before is not None or each.after is not None
    ]
    header = ["", "Before", "After", "Change", "95% interval", "Verdict"]
    notes = [doc.Paragraph(note, is_aside=True) for note in comparison.notes]
    return [doc.Table(header, rows), *_split(comparison), *notes]


def _split(comparison: Comparison) -> list[doc.Block]:
    if not (split := comparison.split):
        return []
    rows = [
        [
            f"{name}: {words}",
            *(
                figure_text(side[name], _FACTOR_UNITS.get(name, ""))
                for side in (split.before, split.after)
            ),
            signed_dollars(split.parts[name]),
        ]
        for name, words in FACTORS.items()
    ]
    rows.append(["in all", "", "", signed_dollars(split.excess_cost_usd)])
    return [
        doc.Paragraph(
            f"The later side cost {dollars(split.cost_usd)}, against "
            f"{dollars(split.baseline_cost_usd)} for {comparison.split_basis}."
        ),
        doc.Table(["Factor", "Before", "After", "Dollars"], rows),
    ]
