"""Slower turns. The kind says which part of a turn became slower."""

from functools import partial

from turnscope_analysis.incidents.definitions import Kind, Measure, Subject, WatchedMetric, Words
from turnscope_analysis.incidents.evidence import change_evidence
from turnscope_analysis.incidents.kinds.cost import next_step_for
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
    if grown := _grown_tokens(finding):
        why = {"output": "longer output", "input": "larger prompts"}[grown]
        old, new = (side[f"{grown}_per_pass"] for side in (before, after))
        sentences.append(
            f"{grown.capitalize()} per pass went from {old:,.0f} to {new:,.0f} tokens."
        )
    return f"{title} from {why}", sentences


def _grown_tokens(finding: Row) -> str | None:
    """`output` or `input`, if the model is slower because it has more of that to work on."""
    for what, ratio in (("output", 1.5), ("input", 2)):
        old, new = (finding[side][f"{what}_per_pass"] for side in ("before", "after"))
        if finding["cause"] == "provider" and old and new and new >= ratio * old:
            return what
    return None


def _next_step(finding: Row) -> str:
    if grown := _grown_tokens(finding):
        return next_step_for("output" if grown == "output" else "history")
    subject = finding["subject"]
    return {
        "passes": next_step_for("passes"),
        "provider": f"Check the provider's status and quota for {name_of(subject, 'the model')}. "
        "If passes.attempts rose, its retry_options are waiting out errors.",
        "tool": f"Check the service behind {name_of(subject, 'the slow tools')}, and set a "
        "tool_timeout on the connector. ADK runs tools side by side only if they are async.",
        "callback": "Find the callback or plugin that now waits on something. Make it async, cache "
        "its answer, or move its work out of the turn.",
        None: "Look at the session service, at checks, and for code that blocks the event loop. "
        "An example turn's timeline shows where the gaps are.",
    }[finding["cause"]]


_slowdown = partial(
    Kind, measures=(_DURATION,), words=_words, next_step=_next_step, evidence=change_evidence
)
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
