"""Whole connector turns with round numbers, for tests whose answers are worked out by hand."""

import json
from datetime import timedelta

from tests.support.traces import MODEL, START, Trace

PASS_USD = 0.00055  # 1,000 tokens in and 100 out
LOOP = [[("get_order", "same")]] * 6
# What a page, a chat, a terminal or a spreadsheet might act on.
HOSTILE = "=<b>x</b>`**[a](http://h.invalid)|@all\x1b[2J\n# \u202e'"


def turn(at=START, calls=(), *, service="shop", release="1", labels=None, checks=(), **columns):
    """`calls` has a list of (tool, result[, status]) for each pass. One more pass then answers.

    A pass takes 100 ms: 60 in the model, then 30 in its tools. `checks` are columns of verdicts.
    """
    trace = Trace(at, service, {"service.version": release})
    usage = {"model": MODEL, "input_tokens": 1000, "cached_input_tokens": 0, "output_tokens": 100}
    usage |= {name: columns.pop(name) for name in list(usage) if name in columns}
    outcome, agent = columns.pop("outcome", "answered"), columns.pop("agent", "support")
    common = {
        "agent": agent,
        "turn_agent": agent,
        "labels": labels and json.dumps(labels),
    } | columns
    root = trace.own("turn", 0, 100 * (len(calls) + 1), outcome=outcome, **common)
    for index, asked in enumerate([*calls, []]):
        start = 100 * index
        step = usage | {"status": "ok", "model_latency_ms": 60.0, "requested_tools": len(asked)}
        parent = trace.own("pass", start, start + 95, parent=root, **step, **common)
        for tool, result, status in ((*call, "ok")[:3] for call in asked):
            seen = {"tool": tool, "args_fingerprint": "a", "result_fingerprint": result}
            trace.own(
                "tool", start + 61, start + 91, parent=parent, status=status, **seen, **common
            )
    for check in checks:
        trace.own("check", 0, 1, parent=root, status="ok", **check, **common)
    return trace


def steady(first, count, every=timedelta(hours=1), **columns):
    """`count` turns, each in a session of its own."""
    moments = (first + number * every for number in range(count))
    return [turn(at, session_id=f"{at}", **columns) for at in moments]


def progress(passes):
    """The calls of a healthy turn with so many passes."""
    return [[("next_page", str(number))] for number in range(passes - 1)]


def growing(at=START, *, result=500, passes=3, service="shop", release="1", **columns):
    """A turn that begins at 3,000 tokens, calls get_order on every pass but the last, and is
    cached perfectly. Each result has `result` tokens, and each reply 100, of which 40 are thinking.
    """
    trace = Trace(at, service, {"service.version": release})
    common = {"session_id": f"{at}"} | columns
    root = trace.own("turn", 0, 100 * passes, outcome="answered", **common)
    for index in range(passes):
        tokens, asks = 3000 + index * (60 + result), index + 1 < passes
        usage = {
            "model": MODEL,
            "input_tokens": tokens,
            "output_tokens": 100,
            "thinking_tokens": 40,
        }
        usage["cached_input_tokens"] = tokens - 60 - result if index else 0
        step = usage | {"status": "ok", "requested_tools": int(asks)} | common
        parent = trace.own("pass", 100 * index, 100 * index + 95, parent=root, **step)
        if asks:
            seen = {"tool": "get_order", "args_fingerprint": f"{index}", "status": "ok"} | common
            trace.own("tool", 100 * index + 61, 100 * index + 91, parent=parent, **seen)
    return trace
