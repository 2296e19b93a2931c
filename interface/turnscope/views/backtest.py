"""A backtest as a document."""

from collections.abc import Sequence

from turnscope_analysis.backtest import Backtest
from turnscope_analysis.backtest.trial import FEWEST_ANSWERS
from turnscope_analysis.documents import blocks as doc
from turnscope_analysis.phrases import figure_text, named, whose
from turnscope_analysis.sql import Row

_EFFECTS = {
    "stopped_turns": "Stopped",
    "runaways_stopped": "Runaways",
    "answered_cut_short": "Answers lost",
    "saved_passes": "Passes saved",
    "saved_usd": "Saved",
}
_SUGGESTIONS = {
    "answered_turns": "Answers",
    "needed_passes": "Need up to",
    "max_passes": "max_passes",
    "stopped_turns": "Stopped",
    "answered_cut_short": "Answers lost",
    "saved_usd": "Saved",
}
_EXAMPLES = {"pass_count": "Passes", "kept_passes": "Stopped after", "saved_usd": "Saved"}


def backtest_document(title: str, trial: Backtest, suggestions: list[Row]) -> doc.Document:
    blocks: list[doc.Block] = []
    if len(trial.by_guard) > 1:
        guards = [[row["guard"]] for row in trial.by_guard]
        blocks.append(_table(["Guard"], guards, _EFFECTS, trial.by_guard))
    if agents := [row for row in trial.by_agent if row["stopped_turns"]]:
        names = [[whose(row)] for row in agents]
        blocks.append(_table(["Agent"], names, {"turns": "Turns"} | _EFFECTS, agents))
    if trial.examples:
        turns = [
            [row["turn_id"][:16], named(row["agent"]), _ending(row), row["guard"]]
            for row in trial.examples
        ]
        table = _table(["Turn", "Agent", "As it was", "Guard"], turns, _EXAMPLES, trial.examples)
        blocks.append(doc.Section("Turns to look at", [table]))
    table = _table(["Agent"], [[whose(row)] for row in suggestions], _SUGGESTIONS, suggestions)
    method = (
        "Each max_passes leaves room above what 999 in 1,000 answers without a loop needed. "
        f"An agent with fewer than {FEWEST_ANSWERS} such answers gets no suggestion."
    )
    blocks.append(doc.Section("Suggested pass budgets", [table, doc.Paragraph(method, True)]))
    if trial.notes:
        blocks.append(doc.Section("What this cannot know", [doc.Bullets(trial.notes)]))
    return doc.Document(title, trial.summary, blocks)


def _ending(turn: Row) -> str:
    return f"{turn['outcome']}{', runaway' if turn['is_runaway'] else ''}"


def _table(
    header: list[str], names: Sequence[list[str]], columns: dict[str, str], rows: Sequence[Row]
) -> doc.Table:
    cells = [
        [*name, *(figure_text(row[c], "usd" if c.endswith("_usd") else "") for c in columns)]
        for name, row in zip(names, rows, strict=True)
    ]
    return doc.Table([*header, *columns.values()], cells, len(header))
