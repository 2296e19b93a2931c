"""Puts a finding into words. Every number comes from the models."""

from collections.abc import Callable
from itertools import groupby

from turnscope_analysis.incidents.cost_split import FACTORS, CostSplit
from turnscope_analysis.rows import Row
from turnscope_core.text import UNKNOWN, counted, dollars, duration, printable

SEVERITIES = ("info", "warning", "critical")

_METRICS = {
    "loop": ("passes per turn", "passes"),
    "long": ("passes per turn", "passes"),
    "traffic": ("turns per hour", "turns"),
    "cost": ("cost per turn", "usd"),
    "duration": ("time per turn", "ms"),
    "terminal": ("terminal rate", "share"),
    "history": ("first-pass input tokens", "tokens"),
    "failure": ("share of turns that failed", "share"),
    "tool_failure": ("share of tool-using turns with a failed call", "share"),
    "block": ("share of turns that a guard blocked", "share"),
    "regeneration": ("share of turns with a regenerated draft", "share"),
    "degraded": ("share of answers that lacked a branch", "share"),
}
_FACTOR_UNITS = {"cache": "share", "price": "usd"}
_COST_CAUSES = {
    "traffic": "more traffic",
    "passes": "more passes per turn",
    "history": "more input per pass",
    "output": "longer output",
    "cache": "fewer cache hits",
    "price": "a dearer model or rate",
}
# Per kind: what the title calls it, and how its subject is brought in.
_BURSTS = {
    "failure_burst": ("Turns failing", "Most of the rise is the error {}."),
    "tool_failure_burst": ("Tool calls failing", "Most of the rise is the tool {}."),
    "block_burst": ("Guards blocking turns", "Most of the rise is the check {}."),
    "regeneration_burst": ("Drafts being regenerated", "Most of the rise is the check {}."),
    "degraded_burst": ("Answers degraded", "Most of the rise is the branch {}."),
}
_LONGEST_NAME = 80

Words = tuple[str, list[str]]


def format_value(value: float | None, unit: str) -> str:
    """A value of an incident's metric, in the `unit` that its row gives."""
    if value is None:
        return UNKNOWN
    if unit == "usd":
        return dollars(value)
    if unit == "ms":
        return duration(value)
    if unit == "share":
        return _percent(round(value, 9))  # sums of doubles miss 0 and 1
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}".removesuffix(".0")


def _percent(share: float) -> str:
    """Only none reads 0%, and only all reads 100%."""
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.095 or 0.995 <= share < 1 else f"{share:.0%}"


def describe(finding: Row) -> dict[str, str]:
    metric, unit = _METRICS[finding["metric"]]
    title, sentences = _WRITERS.get(finding["kind"], _slowdown)(finding)
    sentences += [_changes(finding), _worsening(finding), _carriers(finding)]
    return {
        "title": title,
        "summary": " ".join(filter(None, sentences)),
        "metric": metric,
        "unit": unit,
    }


def _loop(finding: Row) -> Words:
    tool, count = _name(finding["subject"], "a tool"), finding["loop_count"]
    times = f"{'up to ' if finding['turn_count'] > 1 else ''}×{count}"
    title, what = {
        "repeat": (f"Loop on {tool}", f"{tool} {times} with the same result"),
        "cycle": (f"Cycle through {tool}", f"{tool} {times} in a cycle with the same results"),
        "failure": (f"Loop on failing {tool}", f"{tool} {times} with the same failure"),
        "limit": (
            "Turns hitting their limit",
            f"A limit ended up to {finding['most_passes']:,} passes with no visible progress",
        ),
    }[finding["cause"]]
    if finding["cause"] == "limit" and finding["subject"]:
        what += f" ({tool} {times})"
    waste = "above the usual cost" if finding["cause"] == "limit" else "wasted"
    return title, [
        f"{what}, in {_turns_and_time(finding)}, {_excess(finding, waste)}.",
        _running(finding),
    ]


def _long_turn(finding: Row) -> Words:
    usual = finding["baseline"]
    against = f" (usually {format_value(usual, 'passes')})" if usual is not None else ""
    most = f"{'Up to ' if finding['turn_count'] > 1 else ''}{finding['most_passes']:,} passes"
    if finding["spike_turns"] == finding["turn_count"]:
        cost = "with the dollars counted in the cost spike"
    elif finding["excess_cost_usd"] is None and finding["cost_usd"] is not None:
        cost = f"costing {dollars(finding['cost_usd'])}"
    else:
        cost = _excess(finding, "above the usual cost")
    proof = (
        "This may be a loop, but the spans lack tool arguments and results. For proof, attach "
        "GuardedConnector, which records only their fingerprints, or turn on content capture."
        if finding["has_tools"]
        else "No tool calls were recorded, so progress cannot be seen. For proof, trace the "
        "tools, or attach GuardedConnector."
    )
    return f"Unusually long turns: {finding['most_passes']:,} passes", [
        f"{most}{against} in {_turns_and_time(finding)}, {cost}.",
        _running(finding),
        proof,
    ]


def _cost_spike(finding: Row) -> Words:
    split, cause = CostSplit.from_row(finding), finding["cause"]
    ratio = split.cost_usd / split.baseline_cost_usd
    # A factor that fell matters as much to the sum as one that rose.
    named = [
        factor
        for factor in sorted(split.parts, key=split.parts.__getitem__, reverse=True)
        if abs(split.parts[factor]) >= 0.15 * split.excess_cost_usd
    ]
    rest = split.excess_cost_usd - sum(split.parts[factor] for factor in named)
    steps = [_step(split, factor) for factor in named]
    if abs(rest) >= 0.005 * split.excess_cost_usd:
        steps.append(f"the other factors {'add' if rest > 0 else 'save'} {dollars(abs(rest))}")
    unpriced = finding["unpriced_turns"]
    return f"Cost ×{ratio:.1f} from {_COST_CAUSES[cause]}", [
        f"{_turns_and_time(finding)} cost {dollars(split.cost_usd)} against a usual "
        f"{dollars(split.baseline_cost_usd)}, {dollars(split.excess_cost_usd)} more.",
        f"The {'cause' if len(named) == 1 else 'main cause'} is {cause}: {'; '.join(steps)}.",
        _subject(finding, "Most of the rise is the model {}."),
        f"The true cost may be higher: {counted(unpriced, 'turn')} had no full price."
        if unpriced
        else "",
    ]


def _step(split: CostSplit, factor: str) -> str:
    unit, part = _FACTOR_UNITS.get(factor, "count"), split.parts[factor]
    before, after = (format_value(side[factor], unit) for side in (split.before, split.after))
    effect = dollars(part) if part > 0 else f"{dollars(-part)} less"
    if factor == "traffic":
        return f"{after} turns came where {before} were expected ({effect})"
    return f"{FACTORS[factor]} went from {before} to {after} ({effect})"


def _slowdown(finding: Row) -> Words:
    before, after, cause = finding["before"], finding["after"], finding["cause"]
    passes = [format_value(side["passes_per_turn"], "passes") for side in (before, after)]
    if cause == "passes":
        why = "more passes"
        detail = f"Passes per turn went from {passes[0]} to {passes[1]}"
    elif cause is not None:
        part = "model" if cause == "provider" else cause
        why = {
            "provider": "the model provider",
            "tool": _name(finding["subject"], "tools"),
            "callback": "callbacks",
        }[cause]
        times = [duration(side[f"{part}_per_pass"]) for side in (before, after)]
        detail = f"{part.capitalize()} time per pass went from {times[0]} to {times[1]}"
    else:
        return f"Turns ×{_ratio(finding):.1f} slower", [
            _movement(finding),
            "Passes, model calls, tools and callbacks do not explain it: the time is between them.",
        ]
    sentences = [
        _movement(finding),
        f"{detail}, which adds {duration(finding['slowdown'][cause])} a turn.",
        _subject(finding, f"Most of that is the {'tool' if cause == 'tool' else 'model'} {{}}."),
    ]
    output = [side["output_per_pass"] for side in (before, after)]
    if cause == "provider" and all(output) and output[1] >= 1.5 * output[0]:
        why = "longer output"
        sentences.append(f"Output per pass went from {output[0]:,.0f} to {output[1]:,.0f} tokens.")
    return f"Turns ×{_ratio(finding):.1f} slower from {why}", sentences


def _terminal_collapse(finding: Row) -> Words:
    passes = [
        format_value(finding[side]["passes_per_turn"], "passes") for side in ("before", "after")
    ]
    return f"Terminal rate down to {format_value(finding['value'], 'share')}", [
        _movement(finding),
        f"Passes per turn went from {passes[0]} to {passes[1]}.",
    ]


def _untrimmed_history(finding: Row) -> Words:
    before, after = finding["messages_before"], finding["messages_after"]
    return "History is no longer trimmed", [
        _movement(finding),
        "Input grows faster from turn to turn within sessions."
        if before is None or after is None
        else f"Messages sent went from {before:.1f} to {after:.1f}.",
    ]


def _burst(finding: Row) -> Words:
    title, subject = _BURSTS[finding["kind"]]
    return f"{title}: {format_value(finding['value'], 'share')}", [
        _movement(finding),
        _subject(finding, subject),
    ]


def _silence(finding: Row) -> Words:
    service, last_seen = _name(finding["service"], "The service"), finding["last_at"]
    until = f" until {finding['resumed_at']:%b %d %H:%M} UTC" if finding["resumed_at"] else ""
    about = "at least" if finding["is_partly_counted"] else "about"
    return f"{service} went silent", [
        f"No turns after {last_seen:%b %d %H:%M} UTC{until}, when {about} "
        f"{finding['missing_turns']:,.0f} were expected.",
        "Either it stopped or its traces did not arrive.",
    ]


_WRITERS: dict[str, Callable[[Row], Words]] = {
    "runaway_loop": _loop,
    "long_turn": _long_turn,
    "cost_spike": _cost_spike,
    "terminal_collapse": _terminal_collapse,
    "untrimmed_history": _untrimmed_history,
    "silence": _silence,
    **dict.fromkeys(_BURSTS, _burst),
}


def _name(text: str | None, unnamed: str = UNKNOWN) -> str:
    if not text:
        return unnamed
    return printable(text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…")


def _ratio(finding: Row) -> float:
    return float(finding["value"] / finding["baseline"])


def _turns_and_time(finding: Row) -> str:
    # A change is summed by whole hours, even when a release dates it to the minute.
    start = finding["first_hour" if finding["changed_at"] else "started_at"]
    end, noun = finding["ended_at"], "priced turn" if finding["kind"] == "cost_spike" else "turn"
    if finding["turn_count"] == 1:
        when = f"at {finding['started_at']:%b %d %H:%M}"
    elif finding["is_ongoing"]:
        when = f"since {start:%b %d %H:%M}"
    elif start.date() == end.date():
        when = f"from {start:%b %d %H:%M} to {end:%H:%M}"
    else:
        when = f"from {start:%b %d %H:%M} to {end:%b %d %H:%M}"
    return f"{counted(finding['turn_count'], noun)} {when} UTC"


def _movement(finding: Row) -> str:
    metric, unit = _METRICS[finding["metric"]]
    before, after = (format_value(finding[name], unit) for name in ("baseline", "value"))
    return f"{metric.capitalize()} went from {before} to {after}, in {_turns_and_time(finding)}."


def _excess(finding: Row, what: str) -> str:
    if finding["excess_cost_usd"] is None:
        return "at an unknown cost"
    bound = "at least " if finding["unpriced_turns"] else ""
    return f"{bound}{dollars(finding['excess_cost_usd'])} {what}"


def _running(finding: Row) -> str:
    running = finding["running_turns"]
    return f"{counted(running, 'turn is', 'turns are')} still running." if running else ""


def _subject(finding: Row, sentence: str) -> str:
    return sentence.format(_name(finding["subject"])) if finding["subject"] else ""


def _changes(finding: Row) -> str:
    phrases = [
        {
            "release": f"release {_name(change['current'])} (after {_name(change['previous'])})",
            "model": f"a move from {_name(change['previous'])} to {_name(change['current'])}",
            "instruction": "a changed instruction",
            "tools": "a changed tool set",
        }[change["what"]]
        for change in finding["changes"]
    ]
    at = finding["changed_at"]
    when = f" at {at:%H:%M} UTC" if at and at.minute else ""
    return f"It began{when} with {' and '.join(phrases)}." if phrases else ""


def _worsening(finding: Row) -> str:
    if not (step := finding["worsening"]):
        return ""
    is_cost = finding["kind"] == "cost_spike"
    metric, unit = _METRICS["cost" if is_cost else finding["metric"]]
    before, after = (format_value(step[side], unit) for side in ("previous", "current"))
    release = f", with release {_name(step['release'])}" if step["release"] else ""
    cause = f", from {_COST_CAUSES[step['cause']]}" if is_cost and step["cause"] else ""
    return (
        f"It grew worse at about {finding['worsened_at']:%b %d %H:%M} UTC{release}: "
        f"{metric} went from {before} to {after}{cause}."
    )


def _carriers(finding: Row) -> str:
    sentences = []
    whole = "these turns" if finding["metric"] in ("loop", "long") else "the excess"
    for dimension, members in groupby(finding["carriers"], lambda carrier: carrier["dimension"]):
        carriers = list(members)
        names = ", ".join(_name(carrier["value"]) for carrier in carriers)
        share = sum(carrier["share"] for carrier in carriers)
        sort = _name(dimension.removeprefix("label:"))
        sentences.append(f"{share:.0%} of {whole} came from {sort} {names}.")
    return " ".join(sentences[:2])
