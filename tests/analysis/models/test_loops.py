import random

import pytest

from tests.support.traces import ADK, Trace, tables
from turnscope_core.loops import Call, LoopDetector, hit_limit_unseen
from turnscope_core.settings import Settings

A, B = ("get_order", {"id": 1}, "late"), ("get_parcel", {"id": 1}, "lost")
FAILS = ("refund", {"id": 1}, {"error": "no such order"})
LIMIT = "LlmCallsLimitExceededError: limit of 5 exceeded"


def page(n):
    return ("list_orders", {"page": n}, f"page {n}")


def hidden(n):
    return ("list_orders", None, None)


def one_each(*calls):
    return [[call] for call in calls]


CASES = {
    "a repeat": (one_each(A, A, A, A), ("repeat", "get_order", 4, [2, 3, 4])),
    "a cycle": (one_each(A, B, A, B, A, B), ("cycle", "get_order", 3, [3, 4, 5, 6])),
    "a failure that recurs": (
        one_each(FAILS, page(1), FAILS, page(2), FAILS),
        ("failure", "refund", 3, [3, 5]),
    ),
    "a re-read before a loop": (
        one_each(B, page(1), B, A, A, A),
        ("repeat", "get_order", 3, [5, 6]),
    ),
    "a retry": (one_each(A, A), None),
    "pagination": (one_each(*map(page, range(12))), None),
    "polling that makes progress": (one_each(*(("poll", {}, f"{n}%") for n in range(9))), None),
    "a re-read between edits": (one_each(A, page(1), A, page(2), A, page(3), A), None),
    "copies in one pass": ([[A, A, A]], None),
    "an allowed poll": (one_each(*[("wait", {}, "pending")] * 6), None),
    "calls with no content": (one_each(*map(hidden, range(9))), None),
    "results cut short": (one_each(*[("read", {"id": 1}, '{"rows": [1, 2')] * 4), None),
}


@pytest.fixture(scope="module")
def judged():
    trace = Trace()
    for number, (name, (passes, _)) in enumerate(CASES.items()):
        trace.adk_turn([*passes, []], start=number * 10_000, session=name)
    trace.adk_turn(one_each(*map(hidden, range(5))), start=-10_000, session="blind", error=LIMIT)
    trace.adk_turn(one_each(*map(page, range(5))), start=-20_000, session="seen", error=LIMIT)
    return tables(trace, settings=Settings({"loops": {"polling_tools": ["wait"]}}))


def verdict(judged, name):
    (row,) = judged.rows(
        "select is_runaway, loop_kind, loop_tool, loop_count, "
        "(select list(pass_index order by pass_index) from passes p "
        " where p.turn_id = turns.turn_id and is_repeat) from turns where session_id = ?",
        name,
    )
    return row


@pytest.mark.parametrize("name", CASES)
def test_the_rule(judged, name):
    loop = CASES[name][1]
    assert verdict(judged, name) == ((True, *loop) if loop else (False, None, None, None, None))


def test_a_limit_is_a_runaway_only_when_progress_cannot_be_seen(judged):
    assert verdict(judged, "blind") == (True, "limit", "list_orders", 5, None)
    assert verdict(judged, "seen")[0] is False


def test_the_waste_is_the_cost_of_the_passes_that_only_repeated(judged):
    assert judged.rows("select wasted_cost_usd from turns where session_id = 'a repeat'") == [
        (pytest.approx((3600 * 0.3 + 300 * 2.5) / 1e6),)
    ]


@pytest.mark.parametrize(("request_json", "is_loop"), [("{}", False), ('{"contents": [1]}', True)])
def test_empty_braces_are_a_value_only_when_content_is_on(request_json, is_loop):
    trace, own = Trace(), "gcp.vertex.agent."
    agent = trace.agent(1, 99, parent=trace.span("invocation", 0, 100, scope=ADK), scope=ADK)
    under = {"parent": agent, "scope": ADK}
    for at in (10, 30, 50):
        call = trace.span("call_llm", at, at + 15, {own + "llm_request": request_json}, **under)
        trace.model(at + 1, at + 5, parent=call, scope=ADK)
        empty = {own + "tool_call_args": "{}", own + "tool_response": "{}"}
        trace.tool(at + 6, at + 9, attributes=empty, **under)
    assert tables(trace).rows("select is_runaway from turns") == [(is_loop,)]


def test_the_guards_rule_and_the_sql_rule_agree_on_random_turns():
    choose, traces, expected, described = random.Random(7), [], {}, {}
    for _ in range(600):
        trace, detector, seen = Trace(), LoopDetector(), []
        outcome = choose.choice(["answered", "answered", "stopped", "budget_exceeded"])
        turn = trace.own("turn", 0, 1000, outcome=outcome)
        pass_count = choose.randrange(14)
        for index in range(pass_count):
            agent = choose.choices("xy", [9, 1])[0]
            asked = trace.own("pass", 10 * index, 10 * index + 9, parent=turn, agent=agent)
            for offset in range(choose.choices([0, 1, 2], [1, 8, 2])[0]):
                status = choose.choices(["ok", "error", "timeout", "paused"], [16, 3, 1, 1])[0]
                columns = {
                    "agent": agent,
                    "tool": choose.choice("ab"),
                    "args_fingerprint": choose.choices(["1", "2", None], [20, 4, 1])[0],
                    "result_fingerprint": choose.choices(["1", "2", None], [20, 4, 2])[0],
                    "is_polling": choose.random() < 0.05,
                }
                at = 10 * index + offset + 1
                trace.own("tool", at, at + 1, parent=asked, status=status, **columns)
                if status != "paused":
                    call = Call(index + 1, failed=status != "ok", **columns)
                    detector.add(call)
                    seen.append(call.args_fingerprint and (call.result_fingerprint or call.failed))
        traces.append(trace)
        at_limit = hit_limit_unseen(outcome, pass_count, bool(seen) and all(seen))
        expected[trace.trace_id] = (detector.is_runaway, detector.is_runaway or at_limit)
        if loop := detector.loop():
            described[trace.trace_id] = loop[:3]
    derived = tables(*traces)
    proven = (
        "select turn_id, (loop_kind, loop_tool, loop_count) from turns where loop_kind <> 'limit'"
    )
    assert dict(derived.rows(proven)) == described
    found = derived.rows(
        "select turn_id, (coalesce(loop_kind <> 'limit', false), is_runaway) from turns"
    )
    assert dict(found) == expected
    assert 30 < sum(is_proven for is_proven, _ in expected.values()) < 500
