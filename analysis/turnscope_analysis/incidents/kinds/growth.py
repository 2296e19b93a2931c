"""Turns that take more passes to answer, and conversations that are no longer trimmed."""

from turnscope_analysis.incidents.definitions import Kind, Measure, WatchedMetric, Words
from turnscope_analysis.incidents.evidence import change_evidence
from turnscope_analysis.incidents.inputs.conversation import LONGER_CONVERSATIONS, TRIM_HISTORY
from turnscope_analysis.incidents.sentences import movement, passes_movement
from turnscope_analysis.present.values import format_value
from turnscope_analysis.sql import Row

_TERMINAL_RATE = WatchedMetric(
    name="terminal",
    title="terminal rate",
    unit="share",
    counts="terminal_rate is not null",
    amount="terminal_passes",
    base="pass_count",
    ratio="terminal_ratio",
    is_lower_worse=True,
    contribution="pass_count - terminal_passes",
    # One long turn is no collapse.
    is_clearly_worse=(
        "is_widespread and after.value_without_longest * sqrt($terminal_ratio) <= before.value"
    ),
    evidence_columns=(
        "sum(terminal_passes) / sum(pass_count) as terminal_rate",
        "avg(pass_count) as passes_per_turn",
    ),
)
_FIRST_INPUT = WatchedMetric(
    name="history",
    title="first-pass input tokens",
    unit="tokens",
    counts="first_input_tokens is not null",
    amount="first_input_tokens",
    ratio="history_ratio",
    is_cost_factor=True,
    evidence_columns=(
        "avg(first_input_tokens) as first_input_tokens",
        "avg(first_history_length) as messages",
    ),
)


def _collapse_words(finding: Row, measure: Measure) -> Words:
    return f"Terminal rate down to {format_value(finding['value'], measure.unit)}", [
        movement(finding, measure),
        f"{passes_movement(finding)}.",
    ]


def _history_words(finding: Row, measure: Measure) -> Words:
    before, after = finding["messages_before"], finding["messages_after"]
    is_longer = (finding["input_words"] or {}).get("phrase") == LONGER_CONVERSATIONS
    return "Conversations send more history" if is_longer else "History is no longer trimmed", [
        movement(finding, measure),
        "Input grows faster from turn to turn within sessions."
        if before is None or after is None
        else f"Messages sent went from {before:.1f} to {after:.1f}.",
    ]


KINDS = (
    Kind(
        name="terminal_collapse",
        measures=(_TERMINAL_RATE,),
        words=_collapse_words,
        next_step=lambda _: (
            "Open an example turn to see what the added passes do, and say in the instruction when "
            "to stop and answer. Budget(max_passes=…) on the connector sets a limit."
        ),
        evidence=change_evidence,
    ),
    Kind(
        name="untrimmed_history",
        measures=(_FIRST_INPUT,),
        words=_history_words,
        next_step=lambda _: TRIM_HISTORY,
        evidence=change_evidence,
        precedence=80,
        pass_orders={None: "pass_index"},
    ),
)
