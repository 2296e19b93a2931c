"""Why one part of the conversation takes more of each prompt.

Its tokens in a pass are the size of one message, times how often one comes, times how many passes
send it. The factor that rose most is the explanation.
"""

from collections.abc import Mapping
from math import inf

from turnscope_analysis.incidents.inputs.change import InputChange, Words, about
from turnscope_analysis.incidents.inputs.requests import Label, Requests, largest, standing_out
from turnscope_analysis.incidents.sentences import name_of

_CLEAR_RISE = 1.15
LONGER_CONVERSATIONS = "longer conversations"
TRIM_HISTORY = (
    "Trim the history in steps, which keeps it cached in between: give the App an "
    "events_compaction_config, or a ContextFilterPlugin whose custom_filter is a "
    "turnscope.HistoryFilter with trim_every. num_invocations_to_keep cuts it on every turn."
)
# For each part: what to call it, and what to do when its messages are larger.
_PARTS = {
    "model": (
        "the model's own replies",
        "Ask for shorter replies in the instruction, or set max_output_tokens in the agent's "
        "generate_content_config. Each reply is sent back on every later pass.",
    ),
    "user": (
        "the users' messages",
        "Limit a message with LengthCheck in input_checks, and look for a client or a "
        "before_model_callback that adds text to it. Save documents as artifacts.",
    ),
    "media": (
        "messages with images or other files",
        "Save files with SaveFilesAsArtifactsPlugin, so that they are not sent on every pass, or "
        "lower media_resolution in the agent's generate_content_config.",
    ),
}


def was_trimmed(before: Requests, after: Requests) -> bool:
    """Whether the history used to be cut between requests, and hardly is now."""
    return before.share("cut") >= 0.03 and after.share("cut") <= before.share("cut") / 3


def explain_conversation(
    before: Requests, after: Requests, part: str, rises: Mapping[Label, float]
) -> InputChange | None:
    # Tools that ran side by side have no name without sizes, so a name may only seem to be new.
    are_named_alike = before.is_measured == after.is_measured or (part, None) not in rises
    tool = standing_out(rises) if are_named_alike else None
    labels: list[Label] = [(part, tool)] if tool else list(rises)
    old, new = (_factors(side, labels) for side in (before, after))
    ratios = {name: new[name] / old[name] if old[name] else inf for name in new if new[name]}
    if not ratios or max(ratios.values()) < _CLEAR_RISE:
        return None
    what, next_step = _PARTS.get(part) or _results(tool)
    factor = largest(ratios) if old["rate"] else "rate"
    if factor == "size":
        start, sizes = _as_start(what, tool), (about(old["size"]), about(new["size"]))
        words = Words(
            f"larger results of {name_of(tool)}" if tool else f"growth in {what}",
            "{} grew from about {} to {} tokens each.".format(start, *sizes),
            next_step,
            "{} shrank from about {} to {} tokens each.".format(start, *reversed(sizes)),
        )
    elif factor == "rate":
        words = _more_often(what, tool, old["rate"], new["rate"], new["size"], next_step)
    elif more_history := _more_history(before, after, what, labels):
        return InputChange(more_history, part, tool, has_more_history=True)
    elif not (more_passes := _more_passes(before, after, what)):
        return None
    else:
        words = more_passes
    return InputChange(words, part, tool, has_more_history=False)


def _factors(side: Requests, labels: list[Label]) -> dict[str, float]:
    rows = [side.parts[label] for label in labels if label in side.parts]
    messages = sum(row["new_passes"] * row["calls_at_once"] for row in rows)
    tokens, new_tokens = (sum(row[column] for row in rows) for column in ("tokens", "new_tokens"))
    return {
        "size": new_tokens / messages if messages else 0,
        "rate": messages / side.totals["turns"],
        # By the turn and not the pass, so that the three multiply to the tokens in a pass.
        "kept": tokens / new_tokens / _passes_per_turn(side) if new_tokens else 0,
    }


def _passes_per_turn(side: Requests) -> float:
    return float(side.totals["passes"] / side.totals["turns"])


def _results(tool: str | None) -> tuple[str, str]:
    name = name_of(tool, "the tools")
    return (
        f"{name}'s results" if tool else "tool results",
        f"Have {name} return only the fields that the model needs, or a page at a time. Until "
        "then, max_result_tokens on the connector cuts a result short.",
    )


def _as_start(what: str, tool: str | None) -> str:
    return what if tool else what[0].upper() + what[1:]


def _more_often(
    what: str, tool: str | None, old: float, new: float, size: float, next_step: str
) -> Words:
    sentence = f"{_as_start(what, tool)}, of about {about(size)} tokens each, went from"
    if tool:
        next_step = (
            f"Say in the instruction, or in {name_of(tool)}'s docstring, when it is needed, and "
            "have it return less. Budget(max_calls_per_tool=…) sets a limit."
        )
    return Words(
        f"more calls to {name_of(tool)}" if tool else f"more {what.removeprefix('the ')}",
        f"{sentence} {old:.1f} to {new:.1f} a turn.",
        next_step,
        f"{sentence} {new:.1f} to {old:.1f} a turn.",
    )


def _more_history(
    before: Requests, after: Requests, what: str, labels: list[Label]
) -> Words | None:
    old, new = before.totals["messages"], after.totals["messages"]
    if old and new and new < _CLEAR_RISE * old:
        return None
    sizes = [about(side.part_per_pass("tokens", labels)) for side in (before, after)]
    rose = "{} went from about {} to {} tokens a pass.".format(what, *sizes)
    fell = "{} went from about {} to {} tokens a pass.".format(what, *reversed(sizes))
    if was_trimmed(before, after):
        return Words(
            "history that is no longer trimmed",
            f"The history is no longer trimmed, so {rose}",
            f"Restore the trimming. {TRIM_HISTORY}",
            f"The history is now trimmed, so {fell}",
        )
    return Words(
        LONGER_CONVERSATIONS,
        f"More earlier turns are sent, so {rose}",
        TRIM_HISTORY,
        f"Fewer earlier turns are sent, so {fell}",
    )


def _more_passes(before: Requests, after: Requests, what: str) -> Words | None:
    old, new = _passes_per_turn(before), _passes_per_turn(after)
    if new < _CLEAR_RISE * old:
        return None
    return Words(
        "longer turns",
        f"Passes per turn went from {old:.1f} to {new:.1f}, so more of {what} pile up.",
        "See what the added passes call. Merge tools that always follow each other, and set "
        "Budget(max_passes=…) on the connector.",
        f"Passes per turn went from {new:.1f} to {old:.1f}, so fewer of {what} pile up.",
    )
