"""Each call counts once, and what is unknown is NULL."""

import pytest

from tests.support.traces import ADK, Trace, tables

USAGE = "gen_ai.usage."


def one_call(**usage):
    trace = Trace()
    attributes = {USAGE + key.replace("__", "."): value for key, value in usage.items()}
    trace.model(1, 9, attributes, tokens=(None, None), parent=trace.agent(0, 10))
    return trace


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        pytest.param(
            {
                "input_tokens": 130_213,
                "cache_read__input_tokens": 128_955,
                "cache_creation__input_tokens": 1253,
                "output_tokens": 0,
            },
            (130_213, 0, (5 * 0.3 + 128_955 * 0.03 + 1253 * 0.3) / 1e6),
            id="input includes the cache",
        ),
        pytest.param(
            {
                "input_tokens": 3,
                "cache_read_input_tokens": 5758,
                "cache_creation_input_tokens": 6174,
                "output_tokens": 10,
            },
            (11_935, 10, (6177 * 0.3 + 5758 * 0.03 + 25) / 1e6),
            id="input leaves the cache out",
        ),
        pytest.param(
            {
                "input_tokens": 500,
                "cache_read_input_tokens": 100,
                "output_tokens": 10,
                "total_tokens": 610,
            },
            (600, 10, (150 + 3 + 25) / 1e6),
            id="only the total shows that the cache was left out",
        ),
        pytest.param(
            {"prompt_tokens": 20, "completion_tokens": 151, "total_tokens": 553},
            (20, 533, (6 + 533 * 2.5) / 1e6),
            id="the total shows that thinking was left out",
        ),
        pytest.param(
            {"input_tokens": 20, "output_tokens": 151, "reasoning_tokens": 90, "total_tokens": 171},
            (20, 151, (6 + 151 * 2.5) / 1e6),
            id="thinking that is included is not added",
        ),
        pytest.param({}, (None, None, None), id="no usage"),
        pytest.param({"input_tokens": 0, "output_tokens": 0}, (None, None, None), id="blank usage"),
        pytest.param(
            {"input_tokens": "1000", "output_tokens": 100.0}, (1000, 100, 0.00055), id="as text"
        ),
        pytest.param(
            {"input_tokens": "many", "output_tokens": -4}, (None, None, None), id="not a count"
        ),
    ],
)
def test_token_counts_mean_one_thing(usage, expected):
    found = tables(one_call(**usage)).rows(
        "select input_tokens, output_tokens, cost_usd, pass_count, unpriced_passes from turns"
    )
    assert found == [pytest.approx((*expected, 1, int(expected[2] is None)))]


def test_nested_model_spans_are_one_pass_and_the_agents_total_is_ignored():
    trace = Trace()
    agent = trace.agent(0, 100, attributes={USAGE + "input_tokens": 99_999})
    outer = trace.span("call_llm", 1, 90, {USAGE + "output_tokens": 150}, parent=agent, scope=ADK)
    middle = trace.model(2, 60, tokens=(1000, 100), parent=outer)
    trace.model(3, 53, {USAGE + "cache_read_input_tokens": 400}, tokens=(None, None), parent=middle)
    assert tables(trace).rows(
        "select input_tokens, cached_input_tokens, output_tokens, attempts, model_latency_ms "
        "from passes"
    ) == [(1000, 400, 150, 1, 51)]


def test_drafts_side_by_side_are_attempts_and_each_is_charged():
    trace = Trace()
    call = trace.span("call_llm", 1, 90, parent=trace.agent(0, 100), scope=ADK)
    trace.model(2, 40, {"gen_ai.request.model": "gemini-2.5-flash-lite"}, parent=call)
    trace.model(41, 80, tokens=(1200, 100), parent=call)
    assert tables(trace).rows(
        "select attempts, input_tokens, context_tokens, cost_usd from passes"
    ) == [pytest.approx((2, 2200, 1200, (100 + 40 + 360 + 250) / 1e6))]


def test_a_tool_call_that_its_server_records_again_counts_once():
    trace = Trace()
    agent = trace.agent(0, 100)
    trace.model(1, 10, parent=agent)
    client = trace.tool(11, 30, parent=agent)
    trace.tool(13, 28, parent=trace.span("POST", 12, 29, parent=client))
    assert tables(trace).rows("select tool_call_count from turns") == [(1,)]


def test_parallel_agents_keep_their_tools_and_parallel_tools_share_their_time():
    trace = Trace()
    root = trace.agent(0, 200, "fan_out")
    web, docs = (trace.agent(1, 190, name, parent=root) for name in ("web", "docs"))
    trace.model(2, 20, parent=web)
    trace.model(3, 15, parent=docs)
    for start, end in [(21, 51), (22, 40), (60, 70)]:
        trace.tool(start, end, parent=web)
    assert tables(trace).rows(
        "select agent, tool_call_count, tool_latency_ms, is_terminal from passes order by 1 desc"
    ) == [("web", 3, 40, False), ("docs", 0, 0, True)]


def test_tools_that_were_asked_for_and_not_recorded_are_unknown():
    trace = Trace()
    root = trace.span("POST /chat", 0, 100)
    trace.model(1, 10, {"gen_ai.response.finish_reasons": ["tool_calls"]}, parent=root)
    trace.model(20, 30, parent=root)
    assert tables(trace).rows(
        "select tool_call_count, tool_ms, terminal_rate, outcome from turns"
    ) == [(None, None, 0.5, "answered")]


def test_java_spans_count_calls_and_not_a_callbacks_reply():
    trace = Trace(resource={"telemetry.sdk.language": "java"})
    run = trace.span("invocation", 0, 100, scope=ADK)
    agent = trace.agent(1, 99, parent=run, scope=ADK)
    call = {"gen_ai.operation.name": "call_llm", "gen_ai.request.model": "gemini-2.5-flash"}
    usage = {USAGE + "input_tokens": 900, "gen_ai.response.finish_reasons": ["stop"]}
    first = trace.span("call_llm", 2, 50, call | usage, parent=agent, scope=ADK)
    trace.tool(30, 49, attributes={"gen_ai.tool_call.id": "c1"}, parent=first, scope=ADK)
    trace.span("call_llm", 51, 52, call, parent=agent, scope=ADK)

    limited = Trace(resource={"telemetry.sdk.language": "java"})
    raised = [("exception", {"exception.type": "com.google.adk.LlmCallsLimitExceededException"})]
    run = limited.span("invocation", 0, 100, scope=ADK, error="")
    agent = limited.agent(1, 99, parent=run, scope=ADK, error="", events=raised)
    limited.span("call_llm", 2, 50, parent=agent, scope=ADK, error="")

    found = tables(trace, limited)
    assert found.rows("select pass_count, input_tokens, outcome from turns order by outcome") == [
        (1, 900, "answered"),
        (1, None, "budget_exceeded"),
    ]
    assert found.rows(
        "select passes.agent, model_latency_ms, tool_call_id from passes "
        "join tool_calls using (turn_id, pass_index)"
    ) == [("support", 28, "c1")]


def test_a_model_that_never_gives_a_finish_reason_is_not_taken_for_cancelled():
    trace = Trace()
    agent = trace.agent(1, 99, parent=trace.span("invocation", 0, 100, scope=ADK), scope=ADK)
    silent = {"gen_ai.response.finish_reasons": None}
    trace.model(2, 20, silent, parent=agent, scope=ADK)
    trace.tool(21, 30, parent=agent, scope=ADK)
    trace.model(31, 50, silent, parent=agent, scope=ADK)
    assert tables(trace).rows("select outcome, terminal_rate from turns") == [("answered", 0.5)]


def test_history_growth_follows_the_first_agent_and_the_session():
    trace = Trace()
    root = trace.agent(0, 100, attributes={"gen_ai.conversation.id": "s1"})
    trace.model(1, 10, tokens=(1000, 1), parent=root)
    inner = trace.agent(12, 38, "helper", parent=trace.tool(11, 40, parent=root))
    trace.model(41, 50, tokens=(2500, 1), parent=root)
    trace.model(13, 30, tokens=(90_000, 1), parent=inner)
    trace.adk_turn([[]], start=200, first_input=1300)
    trace.adk_turn([[]], start=400, first_input=2000)
    found = tables(trace)
    assert found.rows("select history_growth from turns order by started_at") == [
        (2.5,),
        (1,),
        (1,),
    ]
    assert found.rows("select history_growth_tokens from session_turns order by turn_index") == [
        (None,),
        (300,),
        (700,),
    ]
    assert found.rows(
        "select turn_count, pass_count, terminal_rate, history_growth_tokens from sessions"
    ) == [(3, 5, 0.8, 500)]


def test_no_spans_give_empty_tables():
    assert tables(Trace()).rows("select count(*) from turns, passes, sessions") == [(0,)]


def test_ids_that_count_up_stay_apart():
    """They differ only in every eighth character, which DuckDB's own hash all but ignores."""
    ids = [f"{a:08x}{b:08x}" for a in range(1, 9) for b in range(1, 9)]
    traces, one_trace = [Trace() for _ in ids], Trace()
    for trace, id_ in zip(traces, ids, strict=True):
        trace.trace_id = id_ * 2
        trace.model(1, 2, parent=trace.agent(0, 3, spanId=ids[0]), spanId=ids[1])
        one_trace.own("pass", 0, 1, turn_id=id_, input_tokens=1000)
        one_trace.spans[-1][1]["spanId"] = id_
    totals = "select count(*), sum(pass_count), sum(input_tokens) from turns"
    assert tables(*traces, one_trace).rows(totals) == [(128, 128, 128_000)]
