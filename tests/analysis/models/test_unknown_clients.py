"""A span with a model and token counts is a model call, unless it sums other calls."""

import pytest

from tests.support.cases import Cases
from tests.support.traces import ADK, MODEL, Trace, tables

KIND = "openinference.span.kind"
# A turn's own input_tokens leaves out what was spent outside its passes.
CHARGED_INPUT = "(select sum(input_tokens) from charges where turn_id = turns.turn_id)"
COLUMNS = f"pass_count, tool_call_count, {CHARGED_INPUT}, output_tokens, outcome"
CASES = Cases()
case = CASES.case


def used(tokens_in=1000, tokens_out=100, model=MODEL, **more):
    usage = {"acme.usage.promptTokens": tokens_in, "acme.usage.completionTokens": tokens_out}
    return {"acme.model_name": model} | usage | more


def embedding(tokens=500, **more):
    own = {"gen_ai.operation.name": "embeddings", "gen_ai.request.model": "text-embedding-3-small"}
    return own | {"gen_ai.usage.input_tokens": tokens} | more


@case((2, 1, 2000, 200, "answered"))
def any_operation_name(trace):
    root = trace.agent(0, 99)
    for at in (1, 40):
        trace.span("ask", at, at + 9, used() | {"gen_ai.operation.name": "ask"}, parent=root)
    trace.tool(20, 30, parent=root)


@case((2, 0, 2000, 200, "answered"))
def a_span_that_sums_the_calls_beneath_it(trace):
    step = trace.span("step", 1, 98, parent=trace.span("run", 0, 99, used(2000, 200)))
    for at in (2, 40):
        trace.span("ask", at, at + 9, used(), parent=step)


@case((1, 0, 1000, 100, "answered"))
def usage_on_the_span_around_one_call(trace):
    outer = trace.span("ask", 1, 50, used(), parent=trace.agent(0, 99))
    trace.model(2, 49, tokens=(None, None), parent=outer)


@case((3, 1, 2300, 230, "answered"))
def a_call_that_stays_open_while_its_tool_asks_a_model(trace):
    root = trace.agent(0, 99)
    tool = trace.tool(10, 40, parent=trace.span("ask", 1, 50, used(), parent=root))
    trace.span("ask", 11, 30, used(300, 30), parent=tool)
    trace.span("ask", 60, 70, used(), parent=root)


@case((2, 0, 1000, 100, "failed"))
def a_failed_call_is_known_by_its_twin(trace):
    root = trace.agent(0, 99)
    trace.span("ask", 1, 9, used(), parent=root)
    trace.span("ask", 10, 19, {"acme.model_name": MODEL}, parent=root, error="Overloaded")


@case((2, 0, 2000, 200, "answered"))
def usage_that_is_noted_again_after_each_call(trace):
    root = trace.agent(0, 9000, attributes=used(2000, 200))
    for at in (1, 4000):
        trace.span("ask", at, at + 900, used(), parent=root)
        trace.span("meter", at + 901, at + 901, used(), parent=root)


@case((2, 1, 2100, 200, "unknown"))
def a_note_of_a_sub_agents_total(trace):
    root = trace.agent(0, 99)
    helper = trace.agent(2, 50, "helper", parent=trace.tool(1, 60, parent=root))
    trace.model(3, 9, parent=helper)
    trace.model(10, 19, tokens=(1100, 100), parent=helper)
    trace.span("meter", 55, 55, used(2100, 200), parent=root)


@case((1, 0, 1000, 100, "answered"))
def a_quick_call_under_an_agent_with_the_same_usage(trace):
    trace.span("ask", 1, 1, used(), parent=trace.agent(0, 99, attributes=used()))


@case((1, 0, 1000, 100, "failed"))
def the_model_and_its_counts_are_only_in_the_response(trace):
    response = {
        "modelVersion": MODEL,
        "candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}],
        "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 100},
    }
    run = trace.span("acme.agent.run", 0, 99)
    trace.span("acme.llm.call", 1, 9, {"acme.response": {"raw": response}}, parent=run)


@case((1, 0, 1000, 100, "answered"))
def a_recorded_response_around_an_instrumented_call(trace):
    response = {"model": MODEL, "usage": {"input": 1000, "output": 100}, "choices": []}
    step = trace.span("acme.llm", 1, 9, {"acme.output": response}, parent=trace.agent(0, 99))
    trace.model(2, 8, parent=step)


@case()
def a_model_with_no_counts_and_counts_with_no_model(trace):
    root = trace.span("GET /", 0, 99, {"device.model.name": "Pixel", "max_output_tokens": 9})
    trace.span("load", 1, 9, {"db.model": "Order"}, parent=root, error="NotFound")
    trace.span("count", 10, 19, used(model=None), parent=root)


@case((1, 0, 1000, 100, "answered"))
def a_helper_of_kind_llm(trace):
    root, llm = trace.agent(0, 99), {KIND: "LLM", "llm.model_name": MODEL}
    trace.span("Gemini.format_prompt", 1, 2, llm, parent=root)
    counts = {"llm.token_count.prompt": 1000, "llm.token_count.completion": 100}
    trace.span("Gemini.chat", 3, 9, llm | counts, parent=root)


@case((2, 0, 1000, 100, "answered"))
def a_call_of_kind_llm_with_no_usage(trace):
    root, llm = trace.agent(0, 99), {KIND: "LLM", "llm.model_name": MODEL}
    trace.span("Gemini.stream", 1, 2, llm | {"llm.finish_reason": "stop"}, parent=root)
    trace.span("Gemini.chat", 3, 9, llm | used(), parent=root)


@case((None, 1, 1000, 100, "answered"))
def usage_only_on_the_agent(trace):
    trace.tool(1, 9, parent=trace.agent(0, 99, attributes=used()))


@case((None, 0, 2000, 200, "answered"))
def an_agent_that_sums_the_agents_beneath_it(trace):
    root = trace.agent(0, 99, attributes=used(2000, 200))
    for at in (1, 50):
        trace.agent(at, at + 9, "helper", used(), parent=root)


@case((1, 1, 1300, 130, "answered"))
def an_agents_usage_beside_its_tools_call_to_another_model(trace):
    tool = trace.tool(1, 50, parent=trace.agent(0, 99, attributes=used(model="claude-haiku-4-5")))
    trace.model(2, 40, tokens=(300, 30), parent=tool)


@case((0, 0, None, None, "unknown"))
def usage_that_runs_on_from_turn_to_turn(trace):
    trace.agent(0, 99, attributes=used(), scope="strands.telemetry.tracer")


@case((2, 1, 2000, 200, "answered"))
def no_parent_links(trace):
    trace.agent(0, 99)
    trace.model(0, 9)
    trace.tool(10, 19)
    trace.model(20, 29)


@case((1, 1, 1000, 100, "unknown"))
def a_callback_that_was_registered_three_times(trace):
    root = trace.agent(0, 99)
    for at in (1, 1, 2):
        trace.model(at, 20, {"gen_ai.response.id": "r1"}, parent=root)
        trace.tool(at + 20, 30, attributes={"gen_ai.tool.call.id": "c1"}, parent=root)


@case((2, 0, 2000, 200, "answered"))
def a_server_that_gives_every_response_one_id(trace):
    root = trace.agent(0, 99)
    for at in (1, 20):
        trace.model(at, at + 19, {"gen_ai.response.id": "r1"}, parent=root)


@case((1, 0, 1000, 450, "answered"))
def adk_before_it_had_an_inner_span(trace):
    trace.resource["telemetry.sdk.language"], trace.scope_version = "python", "1.21.0"
    usage = {"prompt_token_count": 1000, "thoughts_token_count": 400, "total_token_count": 1450}
    call = used(1000, 50) | {"gcp.vertex.agent.llm_response": {"usage_metadata": usage}}
    trace.span("call_llm", 1, 9, call, parent=trace.span("invocation", 0, 9, scope=ADK), scope=ADK)


@case((0, 0, None, None, "answered"))
def a_cached_reply_in_a_later_adk(trace):
    trace.resource["telemetry.sdk.language"], trace.scope_version = "python", "1.40.0"
    run = trace.span("invocation", 0, 9, scope=ADK)
    trace.span("call_llm", 1, 9, used(), parent=run, scope=ADK)


@case((1, 0, 1500, 100, "answered"))
def an_embedding_that_three_instrumentors_record(trace):
    root = trace.agent(0, 99)
    trace.span("embed", 2, 19, embedding(), parent=trace.span("e", 1, 20, embedding(), parent=root))
    trace.span("embed", 3, 18, embedding(), parent=root, scope="client")
    trace.model(30, 40, parent=root)


@case((1, 0, 2000, 100, "answered"))
def a_batch_of_embeddings_before_the_agent_starts(trace):
    request = trace.span("POST /chat", 0, 99)
    batch = trace.span("embed many", 1, 20, embedding(1000), parent=request)
    for at in (2, 3):
        trace.span("embed", at, 19, embedding(), parent=batch)
    trace.model(31, 40, parent=trace.agent(30, 98, parent=request))


@case((1, 0, 1700, 100, "answered"))
def a_reranker_with_its_own_operation_name(trace):
    root = trace.agent(0, 99)
    trace.span("sort", 1, 9, used(700, None, "rerank-2"), parent=root)
    trace.model(30, 40, parent=root)


@case()
def an_embedding_alone_is_no_turn(trace):
    trace.span("embed", 1, 9, embedding())


@case((1, 0, 1000, 100, "failed"))
def a_rejected_remote_task(trace):
    run = trace.adk_turn([[]])
    trace.span("send", 70, 90, {"a2a.task.state": "TASK_STATE_REJECTED"}, parent=run)


@case((2, 0, 2100, 200, "answered"))
def a_failed_remote_task_that_the_agent_went_on_from(trace):
    root = trace.agent(0, 99)
    trace.model(1, 9, parent=root)
    trace.span("send", 10, 19, {"a2a.task.state": "failed"}, parent=root)
    trace.model(20, 29, tokens=(1100, 100), parent=root)


@pytest.fixture(scope="module")
def derived():
    return tables(*(trace for trace, _ in CASES.values()))


@pytest.mark.parametrize("name", CASES)
def test_each_call_counts_once(derived, name):
    assert derived.rows(f"select {COLUMNS} from turns where service = ?", name) == CASES[name][1]


def test_an_embedding_is_in_the_turns_cost_and_in_no_pass(derived):
    found = derived.rows(
        "select turns.cost_usd - passes.cost_usd from turns join passes using (turn_id) "
        "where turns.service = 'an_embedding_that_three_instrumentors_record'"
    )
    assert found == [(pytest.approx(500 * 0.02e-6),)]


def test_an_agents_total_is_not_priced_as_one_long_prompt():
    trace = Trace()
    trace.agent(0, 99, attributes=used(1_000_000, 0, "gemini-2.5-pro"))
    assert tables(trace).rows("select purpose, cost_usd, is_partly_priced from charges") == [
        ("agent", 1.25, True)
    ]


def test_an_mcp_error_fails_its_call_wherever_it_shows():
    trace = Trace()
    root = trace.agent(0, 99)
    trace.tool(1, 9, result={"content": [], "isError": True}, parent=root)
    trace.tool(10, 19, result="meta=None content=[] isError=True", parent=root)
    trace.tool(
        21, 28, attributes={"error.type": "tool_error"}, parent=trace.tool(20, 29, parent=root)
    )
    trace.tool(30, 39, result={"content": [], "isError": False}, parent=root)
    found = tables(trace).rows("select list(status order by started_at) from tool_calls")
    assert found == [(["error", "error", "error", "ok"],)]
