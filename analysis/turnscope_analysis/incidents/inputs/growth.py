"""Why a pass has more input than it had."""

import re
from collections.abc import Mapping
from dataclasses import replace
from math import log

from turnscope_analysis.incidents.inputs.change import InputChange, Words, about
from turnscope_analysis.incidents.inputs.conversation import explain_conversation, was_trimmed
from turnscope_analysis.incidents.inputs.requests import (
    CONVERSATION,
    Label,
    Requests,
    Side,
    added_cached,
    by_part,
    largest,
    per_pass,
    rise_by_agent,
    standing_out,
)
from turnscope_analysis.incidents.sentences import name_of
from turnscope_analysis.present.values import percent
from turnscope_core.text import counted

_LEAST_RISE = 0.03  # of a pass's input
_CACHED_RATE = 0.1  # of the full rate, as most price lists have it. It only ranks the parts.
_MOST_NAMED = 3
_SHORTEN_INSTRUCTION = (
    "Shorten the LlmAgent's instruction, and look at what state its {placeholders} bring in. "
    "Move reference text behind a tool, so that it is sent only when it is needed."
)
_DECLARE_FEWER = (
    "Declare only the tools that the agent needs: give its toolset a tool_filter, or move the "
    "others to a sub-agent. turnscope profile lists those that are never called."
)


def explain_growth(before: Side, after: Side) -> InputChange | None:
    sent, context, checks = (
        per_pass(after, column) - per_pass(before, column)
        for column in ("input_tokens", "context_tokens", "check_tokens")
    )
    if max(sent, checks) < _LEAST_RISE * per_pass(before, "input_tokens"):
        return None
    if checks > sent:
        return _more_checked(*(per_pass(side, "check_tokens") for side in (before, after)))
    copies = [per_pass(s, "input_tokens") / per_pass(s, "context_tokens") for s in (before, after)]
    if log(copies[1] / copies[0]) > log(1 + context / per_pass(before, "context_tokens")):
        return _more_attempts(*copies)
    rises = rise_by_agent(before, after, _context_rise)
    if sum(rises.values()) < context / 2:
        return _other_agents(before, after)
    agent = largest(rises)
    change = _explain_agent(before[agent], after[agent])
    return change.in_agent(agent[1]) if change and len(after) > 1 else change


def _context_rise(before: Requests, after: Requests) -> float:
    return after.per_pass("context_tokens") - before.per_pass("context_tokens")


def _explain_agent(before: Requests, after: Requests) -> InputChange | None:
    rises = {
        label: _cost_of_rise(before, after, label)
        for label in dict.fromkeys([*after.parts, *before.parts])
    }
    if not (before.is_measured and after.is_measured):
        # The start of such a prompt is one unknown part, which a trimmed history joins. Its first
        # requests show whether the start itself grew.
        old, new = (side.totals["opening_tokens"] for side in (before, after))
        if old and new and new - old >= _context_rise(before, after) / 2:
            return _longer_start(before, after)
        rises = {label: rise for label, rise in rises.items() if label[0] in CONVERSATION}
    parts = {part: rise for part, rise in by_part(rises).items() if rise > 0}
    part = largest(parts) if parts else "unknown"
    own = {label: rise for label, rise in rises.items() if label[0] == part}
    change = None
    if part == "instruction":
        change = _longer_instruction(before, after)
    elif part == "tools":
        change = _more_declared(before, after, own)
    elif part in CONVERSATION:
        change = explain_conversation(before, after, part, own)
    if not change:
        # A measured part that rose a little in every way has no one explanation.
        is_seen = before.is_measured and after.is_measured and (part != "unknown" or not parts)
        return None if is_seen else _unknown_part(before, after)
    if (share := parts[part] / sum(parts.values())) < 0.7 and not change.has_more_history:
        sentence = f"{change.words.sentence} That is about {percent(share)} of the rise in input."
        change = replace(change, words=replace(change.words, sentence=sentence))
    return replace(change, has_more_history=change.has_more_history or was_trimmed(before, after))


def _cost_of_rise(before: Requests, after: Requests, label: Label) -> float:
    added, cached = (
        after.part_per_pass(column, [label]) - before.part_per_pass(column, [label])
        for column in ("tokens", "cached_tokens")
    )
    return added - (1 - _CACHED_RATE) * added_cached(added, cached)


def _in_a_request(side: Requests, labels: list[Label]) -> float:
    """The parts count a pass's earlier attempts too."""
    copies = side.totals["input_tokens"] / side.totals["context_tokens"]
    return float(side.part_per_pass("tokens", labels) / copies)


def _resized(what: str, old: float, new: float) -> dict[str, str]:
    return {
        "sentence": f"{what} grew from about {about(old)} to {about(new)} tokens.",
        "undone": f"{what} shrank from about {about(new)} to {about(old)} tokens.",
    }


def _longer_instruction(before: Requests, after: Requests) -> InputChange:
    sizes = (_in_a_request(side, [("instruction", None)]) for side in (before, after))
    words = Words(
        "a longer instruction",
        next_step=_SHORTEN_INSTRUCTION,
        **_resized("The instruction", *sizes),
    )
    return InputChange(words, "instruction")


def _more_declared(before: Requests, after: Requests, rises: Mapping[Label, float]) -> InputChange:
    tool = standing_out(rises)
    added = [label for label in rises if label not in before.parts and label[1]]
    if sum(rises[label] for label in added) >= sum(rises.values()) / 2:
        names = sorted((name_of(name) for _, name in added), key=_in_natural_order)
        listed = ", ".join(names[:_MOST_NAMED]) + (", …" if names[_MOST_NAMED:] else ".")
        count = counted(len(added), "tool was", "tools were")
        size = f"about {about(_in_a_request(after, added))} tokens"
        words = Words(
            counted(len(added), "added tool"),
            f"{count} added: {listed} Their declarations put {size} in every request.",
            _DECLARE_FEWER,
            f"{count} removed: {listed} Their declarations had put {size} in every request.",
        )
        return InputChange(words, "tools", tool)
    labels: list[Label] = [("tools", tool)] if tool else list(rises)
    what = f"{name_of(tool)}'s declaration" if tool else "The tools' declarations"
    words = Words(
        f"a longer declaration of {name_of(tool)}" if tool else "longer declarations of tools",
        next_step="Shorten the docstring and the parameters' schema of "
        f"{name_of(tool, 'each tool')}, which ADK sends with every request.",
        **_resized(what, *(_in_a_request(side, labels) for side in (before, after))),
    )
    return InputChange(words, "tools", tool)


def _in_natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].rjust(20, "0"), name)


def _longer_start(before: Requests, after: Requests) -> InputChange:
    """With no sizes, the fingerprints say which of the instruction and the tools is new."""
    changed = [
        part
        for part, column in (("instruction", "instructions"), ("tools", "tool_sets"))
        if 0 < len(old := set(before.totals[column])) <= 10 and set(after.totals[column]) - old
    ]
    part = changed[0] if len(changed) == 1 else "unknown"
    phrase, remark, next_step = {
        "instruction": ("a longer instruction", "The instruction changed.", _SHORTEN_INSTRUCTION),
        "tools": ("a larger tool set", "The tool set changed.", _DECLARE_FEWER),
        "unknown": (
            "a larger first prompt",
            "It holds the instruction, the tools and the first message, which were not measured.",
            "Look at what changed in the LlmAgent's instruction and tools. The current "
            "GuardedConnector measures each of them, and stores no text.",
        ),
    }[part]
    sizes = (side.totals["opening_tokens"] for side in (before, after))
    sentences = _resized("A conversation's first prompt", *sizes)
    words = Words(phrase, next_step=next_step, **{k: f"{v} {remark}" for k, v in sentences.items()})
    return InputChange(words, part, has_more_history=was_trimmed(before, after))


def _unknown_part(before: Requests, after: Requests) -> InputChange:
    sentence = "The spans do not show which part of the prompt changed."
    if before.is_measured and after.is_measured:
        next_step = (
            "Look at what is added to a request out of ADK's sight, such as the results of a "
            "built-in search tool, or a client's own messages."
        )
    else:
        next_step = (
            "Attach the current GuardedConnector, which measures each part of a prompt and stores "
            "no text, and then run turnscope profile."
        )
    return InputChange(Words("more input per pass", sentence, next_step, sentence), "unknown")


def _more_checked(old: float, new: float) -> InputChange:
    words = Words(
        "more input to checks",
        next_step="Give the JudgeCheck a smaller model or a shorter policy, or limit it with "
        "agents= to the drafts that need it.",
        **_resized("The input of checks, for each pass,", old, new),
    )
    return InputChange(words, has_more_history=False)


def _more_attempts(old: float, new: float) -> InputChange:
    sentence = "A pass's prompt is now sent {:.1f} times, and was sent {:.1f} times."
    words = Words(
        "prompts that are sent again",
        f"{sentence.format(new, old)} Drafts are regenerated, or calls are retried.",
        "Look in the table checks for the one that sends drafts back, and put its rule in the "
        "instruction. If none does, look at the model's retry_options.",
        sentence.format(old, new),
    )
    return InputChange(words, has_more_history=False)


def _other_agents(before: Side, after: Side) -> InputChange:
    def shares(side: Side) -> dict[object, float]:
        passes = sum(each.totals["passes"] for each in side.values())
        return {agent: each.totals["passes"] / passes for agent, each in side.items()}

    old, new, usual = shares(before), shares(after), per_pass(before, "context_tokens")
    sizes = {agent: each.per_pass("context_tokens") for agent, each in after.items()}
    gains = {a: (new[a] - old.get(a, 0)) * max(sizes[a] - usual, 1) for a in after}
    agent = largest(gains)
    name, was, now = name_of(agent[1]), percent(old.get(agent, 0)), percent(new[agent])
    sentence = f"The agent {name}, whose prompts have about {about(sizes[agent])} tokens, went from"
    words = Words(
        f"more passes by {name}",
        f"{sentence} {was} to {now} of the passes.",
        f"See why more work goes to {name}: its description, and the instruction of the agent that "
        'transfers to it. If it needs no history, give it include_contents="none".',
        f"{sentence} {now} to {was} of the passes.",
    )
    return InputChange(words, has_more_history=False)
