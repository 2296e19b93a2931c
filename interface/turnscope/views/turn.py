"""One turn as text, or as JSON."""

from collections.abc import Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from turnscope_analysis.rows import Row
from turnscope_analysis.timeline import Step, Timeline, describe_calls
from turnscope_collector.text import UNKNOWN, counted, dollars, duration, printable

_PIPED_WIDTH = 200
_LOOP_EVIDENCE = {
    "repeat": "{loop_tool} ×{loop_count} with the same arguments and result",
    "cycle": "a cycle of calls, {loop_tool} ×{loop_count} among them, with the same results",
    "failure": "{loop_tool} failed the same way {loop_count} times",
    "limit": "it hit a limit, and its spans show no arguments that could prove progress",
}


def turn_values(timeline: Timeline) -> Row:
    return timeline.turn | {
        "passes": [each for step in timeline.steps for each in step.passes],
        "resumed_calls": timeline.resumed_calls,
        "checks": timeline.checks,
        "branches": timeline.branches,
        "previous_turn_id": timeline.previous_turn_id,
        "next_turn_id": timeline.next_turn_id,
    }


def print_turn(timeline: Timeline) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    for line in _heading(timeline.turn):
        console.print(printable(line))
    if timeline.steps:
        console.print()
        _print_passes(console, timeline.steps)
    if notes := list(_notes(timeline)):
        console.print("\n" + "\n".join(map(printable, notes)))


def _heading(turn: Row) -> Iterator[str]:
    ending = turn["outcome"] + (f" ({turn['error_type']})" if turn["error_type"] else "")
    yield f"Turn {turn['turn_id']}: {ending}"
    names = ("agent", "service", "environment", "release", "session_id", "user_id")
    yield ", ".join(f"{name.removesuffix('_id')} {turn[name]}" for name in names if turn[name])
    if turn["labels"]:
        yield "Labels: " + ", ".join(f"{key}={value}" for key, value in turn["labels"].items())
    took = duration(turn["duration_ms"]) if turn["duration_ms"] is not None else "no end seen"
    totals = [f"{turn['started_at']:%Y-%m-%d %H:%M:%S} UTC", took]
    totals.append(counted(turn["pass_count"], "pass", "passes"))
    if turn["tool_call_count"] is not None:
        totals.append(counted(turn["tool_call_count"], "tool call"))
    if turn["history_growth"] is not None:
        totals.append(f"history ×{turn['history_growth']:.2f}")
    totals.append("cost unknown" if turn["cost_usd"] is None else dollars(turn["cost_usd"]))
    yield ", ".join(totals)
    if turn["is_runaway"]:
        wasted = f"; {dollars(turn['wasted_cost_usd'])} wasted" if turn["wasted_cost_usd"] else ""
        yield f"Runaway: {_LOOP_EVIDENCE[turn['loop_kind']].format_map(turn)}{wasted}."


def _print_passes(console: Console, steps: list[Step]) -> None:
    """Where names would break, the models go below the table."""
    # The heading already names a turn's only agent.
    agent = ["agent"] if len({step.names("agent") for step in steps}) > 1 else []
    table = _passes(steps, [*agent, "model"])
    unlimited = console.options.update_width(10_000)
    is_narrow = console.measure(table, options=unlimited).minimum > console.width
    for row in console.render_lines(_passes(steps, agent) if is_narrow else table, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in row))
        line.rstrip()  # a table pads its last column
        console.print(line)
    if is_narrow:
        models = dict.fromkeys(step.names("model") for step in steps)
        for model in models:
            labels = ", ".join(step.label for step in steps if step.names("model") == model)
            which = f" of pass {labels}" if len(models) > 1 else ""
            console.print(printable(f"Model{which}: {model}"))


def _passes(steps: list[Step], named: list[str]) -> Table:
    table = Table(box=None, pad_edge=False, collapse_padding=True)
    table.add_column("pass", justify="right", no_wrap=True)
    for name in named:
        table.add_column(name, overflow="fold")
    for name in ("input", "cached", "output", "model time", "tool time", "cost"):
        table.add_column(name.replace(" ", "\n"), justify="right", no_wrap=True)
    table.add_column("result", overflow="fold")
    for step in steps:
        tokens = (step.total(f"{kind}_tokens") for kind in ("input", "cached_input", "output"))
        cells = [
            step.label,
            *map(step.names, named),
            *(UNKNOWN if count is None else f"{count:,}" for count in tokens),
            duration(step.total("model_latency_ms")),
            duration(step.total("tool_latency_ms")) if step.tools else "",
            dollars(step.total("cost_usd")),
            _result(step),
        ]
        style = "red" if step.passes[0]["is_repeat"] else None
        table.add_row(*(Text(printable(cell)) for cell in cells), style=style)
    return table


def _result(step: Step) -> str:
    first = step.passes[0]
    if first["status"] not in ("ok", None):
        said = first["status"] + (f" ({first['error_type']})" if first["error_type"] else "")
    elif first["is_terminal"] is None:
        said = step.tools or "returned"
    else:
        said = step.tools or ("answer" if first["is_terminal"] else "asked for tools")
    parts = [said + (", repeated" if first["is_repeat"] else "")]
    if not step.is_folded and first["attempts"] > 1:
        parts.append(counted(first["attempts"], "attempt"))
    checks = (check for each in step.passes for check in each["checks"])
    return "; ".join([*parts, *dict.fromkeys(map(_verdict, checks))])


def _verdict(check: Row) -> str:
    reason = f" ({check['reason']})" if check["reason"] else ""
    return f"{check['name']}: {check['verdict']}{reason}"


def _notes(timeline: Timeline) -> Iterator[str]:
    turn = timeline.turn
    if timeline.resumed_calls:
        yield f"Tool calls with no pass: {describe_calls(timeline.resumed_calls)}"
    for check in timeline.checks:
        yield f"Check {_verdict(check)}"
    for branch in timeline.branches:
        error = f" ({branch['error_type']})" if branch["error_type"] else ""
        yield f"Branch {branch['branch']}: {branch['status']}{error}"
    if turn["unpriced_passes"]:
        unpriced = counted(turn["unpriced_passes"], "pass", "passes")
        yield f"The cost leaves out {unpriced} with no usage or no price: see `turnscope doctor`."
    if turn["is_incomplete"]:
        yield "Some of this turn's spans are missing, so its totals are too low."
    links = {
        "Resumes": turn["resumes_turn_id"],
        "Turn before": timeline.previous_turn_id,
        "Turn after": timeline.next_turn_id,
    }
    yield from (f"{name}: {turn_id}" for name, turn_id in links.items() if turn_id)
