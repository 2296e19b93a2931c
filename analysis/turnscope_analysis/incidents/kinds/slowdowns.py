"""Slower turns. The kind says which part of a turn became slower."""

from functools import partial

from turnscope_analysis.incidents.definitions import Kind, Measure, Subject, WatchedMetric, Words
from turnscope_analysis.incidents.evidence import change_evidence
from turnscope_analysis.incidents.sentences import (
    movement,
    name_of,
    passes_movement,
    subject_sentence,
)
from turnscope_analysis.sql import Row
from turnscope_core.text import duration

_DURATION = WatchedMetric(
    name="duration",
    title="time per turn",
    unit="ms",
    counts="duration_ms is not null",
    amount="duration_ms",
    ratio="duration_ratio",
    is_geometric=True,
    evidence_columns=(
        "avg(duration_ms) as ms_per_turn",
        "avg(pass_count) as passes_per_turn",
        "sum(model_ms) / sum(pass_count) as model_ms_per_pass",
        "sum(tool_ms) / sum(pass_count) as tool_ms_per_pass",
        "sum(callback_ms) / sum(pass_count) as callback_ms_per_pass",
    ),
)


def _words(finding: Row, measure: Measure) -> Words:
    before, after, cause = finding["before"], finding["after"], finding["cause"]
    title = f"Turns ×{finding['value'] / finding['baseline']:.1f} slower"
    if cause is None:
        return title, [
            movement(finding, measure),
            "Passes, model calls, tools and callbacks do not explain it: the time is between them.",
        ]
    if cause == "passes":
        why, detail = "more passes", passes_movement(finding)
    else:
        part = "model" if cause == "provider" else cause
        why = {
            "provider": "the model provider",
            "tool": name_of(finding["subject"], "tools"),
            "callback": "callbacks",
        }[cause]
        times = [duration(side[f"{part}_per_pass"]) for side in (before, after)]
        detail = f"{part.capitalize()} time per pass went from {times[0]} to {times[1]}"
    noun = "tool" if cause == "tool" else "model"
    sentences = [
        movement(finding, measure),
        f"{detail}, which adds {duration(finding['slowdown'][cause])} a turn.",
        subject_sentence(finding, f"Most of that is the {noun} {{}}."),
    ]
    output = [side["output_per_pass"] for side in (before, after)]
    if cause == "provider" and all(output) and output[1] >= 1.5 * output[0]:
        why = "longer output"
        sentences.append(f"Output per pass went from {output[0]:,.0f} to {output[1]:,.0f} tokens.")
    return f"{title} from {why}", sentences


_slowdown = partial(Kind, measures=(_DURATION,), words=_words, evidence=change_evidence)
KINDS = (
    _slowdown(name="slow_passes", cause="passes"),
    _slowdown(
        name="slow_provider",
        cause="provider",
        subjects={None: Subject("passes", "model", "model_latency_ms")},
        pass_orders={None: "model_latency_ms desc"},
    ),
    _slowdown(
        name="slow_tool",
        cause="tool",
        subjects={None: Subject("tool_calls", "tool", "duration_ms")},
        pass_orders={None: "tool_latency_ms desc"},
    ),
    _slowdown(name="slow_callback", cause="callback", pass_orders={None: "callback_ms desc"}),
    _slowdown(name="slow_turns", pass_orders={None: "duration_ms desc"}),
)
