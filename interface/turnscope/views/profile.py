"""A profile as a document."""

from turnscope_analysis.present.documents import blocks as doc
from turnscope_analysis.present.prompts import part_title
from turnscope_analysis.present.wording import named, whose
from turnscope_analysis.profile import Profile, ReleasePair, Saving
from turnscope_analysis.profile.breakdown import ESTIMATE
from turnscope_analysis.profile.tables import changes_table, cost_table, misses_table

_MOST_SAVINGS = 8


def profile_document(profile: Profile, scope: str) -> doc.Document:
    rows = profile.bill.rows
    by_part = cost_table(rows, "Part", ["part"], lambda row: part_title(row["part"]))
    by_agent = cost_table(rows, "Agent", ["service", "agent"], whose)
    by_tool = cost_table(
        [row for row in rows if row["name"] and row["part"] != "callbacks"],
        "Tool",
        ["part", "name"],
        lambda row: part_title(row["part"], row["name"]),
        total=profile.bill.cost_usd,
    )
    tables = [table for table in (by_part, by_agent, by_tool) if table.rows]
    notes = [doc.Paragraph(note, is_aside=True) for note in (*profile.bill.notes, ESTIMATE)]
    blocks: list[doc.Block] = [doc.Section("Where the money goes", [*tables, *notes])]
    if profile.cache_misses:
        blocks.append(doc.Section("Why the cache missed", [misses_table(profile.cache_misses)]))
    blocks.append(doc.Section("Savings", _savings(profile)))
    return doc.Document(f"Profile{scope and f': {scope}'}", profile.summary, blocks)


def releases_document(pair: ReleasePair, scope: str) -> doc.Document:
    before, after = map(named, pair.names)
    title = f"Cost per turn of {named(pair.service)}, {before} and {after}{scope and f': {scope}'}"
    notes = [doc.Paragraph(note, is_aside=True) for note in (*pair.notes, ESTIMATE)]
    return doc.Document(title, pair.summary, [changes_table(pair), *notes])


def _savings(profile: Profile) -> list[doc.Block]:
    blocks: list[doc.Block] = []
    for rank, saving in enumerate(profile.savings[:_MOST_SAVINGS], 1):
        blocks += _saving(rank, saving)
    if (more := len(profile.savings) - _MOST_SAVINGS) > 0:
        blocks.append(doc.Paragraph(f"--format json lists {more:,} more."))
    return [*blocks, doc.Paragraph(" ".join(profile.savings_notes), is_aside=True)]


def _saving(rank: int, saving: Saving) -> list[doc.Block]:
    amount = f": {saving.amount}" if saving.monthly_usd else ""
    blocks: list[doc.Block] = [doc.Paragraph(f"{saving.evidence} {saving.remedy}")]
    if saving.code:
        blocks.append(doc.Code("Change", saving.code))
    if saving.monthly_usd:
        blocks.append(doc.Paragraph(f"The month is extrapolated {saving.basis}.", is_aside=True))
    title = f"{rank}. {saving.title}, in {whose(vars(saving))}{amount}"
    return [doc.Section(title, blocks, is_item=True)]
