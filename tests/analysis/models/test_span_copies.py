"""One model call is one pass, however two instrumentors arrange their spans of it."""

import pytest

from tests.support.cases import Cases
from tests.support.traces import ADK, Trace, spans, tables

CASES = Cases()
case = CASES.case  # each turn's passes, input tokens and failed passes


def answer(response_id):
    return {"gen_ai.response.id": response_id}


@case((1, 1000, 0))
def siblings_with_one_response_id_and_usage_on_one(trace):
    root = trace.agent(0, 99)
    trace.model(1, 20, answer("a"), tokens=(None, None), parent=root, scope="framework")
    trace.model(2, 19, answer("a"), parent=root, scope="client")


@case((1, 1000, 0))
def a_copy_under_the_apps_span_makes_no_second_turn(trace):
    request = trace.span("POST /chat", 0, 99)
    trace.model(2, 20, parent=trace.agent(1, 98, parent=request), scope="framework")
    trace.model(3, 19, answer("a"), parent=request, scope="client")


@case((3, 3000, 0))
def parallel_calls_that_are_alike_pair_off(trace):
    root = trace.agent(0, 99)
    for at in (1, 2, 3):
        trace.model(at, 50, parent=root, scope="framework")
        trace.model(at + 5, 49, answer(f"r{at}"), parent=root, scope="client")


@case((1, None, 1))
def both_record_a_failure(trace):
    failure = {"tokens": (None, None), "parent": trace.agent(0, 99), "error": "Overloaded"}
    trace.model(1, 20, scope="framework", **failure)
    trace.model(2, 19, scope="client", **failure)


@case((2, 2000, 0))
def different_response_ids_are_different_calls(trace):
    root = trace.agent(0, 99)
    trace.model(1, 20, answer("a"), parent=root, scope="one")
    trace.model(2, 19, answer("b"), parent=root, scope="other")


@case((2, 2000, 0))
def a_reused_response_id_at_another_time_is_another_call(trace):
    root = trace.agent(0, 99)
    trace.model(1, 20, answer("a"), parent=root, scope="one")
    trace.model(21, 40, answer("a"), parent=root, scope="other")


@case((1, 2100, 0))
def a_span_that_totals_the_requests_inside_it(trace):
    outer = trace.model(1, 50, tokens=(2100, 200), parent=trace.agent(0, 99), scope="framework")
    trace.model(2, 20, parent=outer, scope="client")
    trace.model(21, 49, tokens=(1100, 100), parent=outer, scope="client")


@case((2, 2000, 0))
def an_apps_own_spans_with_adks_names_are_not_adks(trace):
    helper = trace.span("call_llm", 1, 98, parent=trace.span("invocation", 0, 99))
    trace.model(2, 20, parent=helper)
    trace.model(21, 40, parent=helper)


@case()
def a_functions_invocation_is_no_turn(trace):
    trace.span("invocation", 0, 99, scope="aws-lambda")


@pytest.fixture(scope="module")
def derived():
    return tables(*(trace for trace, _ in CASES.values()))


@pytest.mark.parametrize("name", CASES)
def test_each_call_counts_once(derived, name):
    found = derived.rows(
        "select pass_count, input_tokens, "
        "(select count_if(status = 'error') from passes where turn_id = turns.turn_id) "
        "from turns where service = ?",
        name,
    )
    assert found == CASES[name][1]


def test_only_litellms_thinking_is_taken_out_of_adks_output_count():
    trace = Trace()
    usage = {"prompt_token_count": 1000, "candidates_token_count": 70, "total_token_count": 1100}
    for model, thinking, response in [
        ("openai/o3", 30, None),
        ("models/gemini-2.5-flash", 30, None),
        ("openai/o3", 60, None),  # too large to be in 100 twice
        ("openai/o3", 30, {"usage_metadata": usage}),  # the total shows that it is in once
    ]:
        attributes = {
            "gen_ai.request.model": model,
            "gen_ai.usage.reasoning.output_tokens": thinking,
            "gcp.vertex.agent.llm_response": response,
        }
        trace.model(0, 9, attributes, scope=ADK)
    assert spans(trace)["output_tokens"].to_pylist() == [70, 100, 100, 100]
