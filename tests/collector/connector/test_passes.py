"""What a pass records, in each shape of agent."""

import asyncio
import time

import pytest
from google.adk.agents import LlmAgent, LoopAgent, ParallelAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.models import LlmResponse
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.plugins.context_filter_plugin import ContextFilterPlugin
from google.adk.plugins.reflect_retry_tool_plugin import ReflectAndRetryToolPlugin
from google.adk.tools.agent_tool import AgentTool
from google.adk.workflow import START, RetryConfig, Workflow
from google.genai import types
from pydantic import BaseModel

from tests.support.adk import Chat, Script, agent, call, lookup, sequence, texts, usage

STREAM = RunConfig(streaming_mode=StreamingMode.SSE)
PAUSE = 0.05


def shape(report):
    return [(each.agent, each.tool_call_count, each.is_terminal) for each in report.passes]


def test_tokens_include_cache_thinking_and_server_side_tools():
    response = LlmResponse(
        content=types.ModelContent("done"),
        model_version="gemini-2.5-pro",
        usage_metadata=usage(
            1000,
            50,
            cached_content_token_count=400,
            thoughts_token_count=30,
            tool_use_prompt_token_count=200,
        ),
        grounding_metadata=types.GroundingMetadata(web_search_queries=["a", "b"]),
    )
    chat = Chat(agent(response))
    chat.say()
    columns = "model, input_tokens, cached_input_tokens, output_tokens, thinking_tokens"
    [row] = chat.rows(f"select {columns}, search_queries, cost_usd, is_partly_priced from passes")
    assert list(row.values())[:6] == ["gemini-2.5-pro", 1200, 400, 80, 30, 2]
    tokens_alone = (800 * 1.25 + 400 * 0.125 + 80 * 10) / 1e6
    assert row["is_partly_priced"] == (row["cost_usd"] == pytest.approx(tokens_alone))
    assert chat.report.cost_usd == pytest.approx(row["cost_usd"])


def test_missing_usage_and_unknown_models_are_unpriced_not_free():
    unknown = LlmAgent(name="own", model=Script("one", model="in-house-7b"))
    chat = Chat(sequence(unknown, agent(LlmResponse(content=types.ModelContent("two")))))
    chat.say()
    assert (chat.report.cost_usd, chat.report.unpriced_passes) == (None, 2)
    assert [each.input_tokens for each in chat.report.passes] == [100, None]


def test_history_length_is_what_was_sent_after_a_later_plugin_trimmed_it():
    helper = agent("ok")
    chat = Chat(helper, plugins=[ContextFilterPlugin(num_invocations_to_keep=1)])
    for _ in range(3):
        chat.say()
    assert chat.reports[-1].first_history_length == len(helper.model.requests[-1].contents) < 5


def test_a_stream_is_one_pass_with_its_final_usage_and_time_to_first_chunk():
    class Slow(Script):
        async def generate_content_async(self, llm_request, stream=False):
            async for response in super().generate_content_async(llm_request, stream):
                await asyncio.sleep(PAUSE / 2)
                yield response

    chat = Chat(LlmAgent(name="helper", model=Slow("one two three")))
    assert len(chat.say(run_config=STREAM)) == 4
    [only] = chat.report.passes
    assert (only.input_tokens, only.output_tokens, only.attempts) == (100, 10, 1)
    assert 20 <= only.first_chunk_ms <= only.model_latency_ms - 60


def test_a_stream_with_two_whole_responses_is_one_pass():
    class TextThenCall(Script):
        async def generate_content_async(self, llm_request, stream=False):
            if not self.requests:
                yield LlmResponse(content=types.ModelContent("Looking"), usage_metadata=usage(1, 1))
            async for response in super().generate_content_async(llm_request):
                yield response

    chat = Chat(LlmAgent(name="a", model=TextThenCall(call("lookup"), "done"), tools=[lookup]))
    chat.say(run_config=STREAM)
    assert shape(chat.report) == [("a", 1, False), ("a", 0, True)]
    assert chat.report.output_tokens == 20


def test_a_callbacks_reply_is_no_pass_and_its_tools_have_none():
    replies = [types.ModelContent(call("lookup")), types.ModelContent("cached")]
    helper = agent(
        "never",
        tools=[lookup],
        before_model_callback=lambda **_: LlmResponse(content=replies.pop(0)),
    )
    chat = Chat(helper)
    assert texts(chat.say()) == ["cached"]
    assert (chat.report.outcome, chat.report.pass_count) == ("answered", 0)
    assert [each.pass_index for each in chat.report.tool_calls] == [None]


def test_parallel_calls_to_one_tool_are_matched_by_id_and_their_time_counts_once():
    async def fetch(seconds: float):
        await asyncio.sleep(seconds)
        return {"error": "late"} if seconds else {"value": 1}

    asked = [call("fetch", seconds=PAUSE), call("fetch", seconds=0), call("fetch", seconds=PAUSE)]
    chat = Chat(agent(asked, "done", tools=[fetch]))
    ids = [each.id for each in chat.say()[0].get_function_calls()]
    calls = {each.tool_call_id: each for each in chat.report.tool_calls}
    assert [calls[each].status for each in ids] == ["error", "ok", "error"]
    assert 50 <= chat.report.tool_ms < sum(each.duration_ms for each in calls.values())


@pytest.mark.parametrize("result", [{"error": "no"}, {"status": "error"}])
def test_a_result_that_reports_an_error_is_a_failed_call(result):
    def fetch():
        return result

    chat = Chat(agent(call("fetch"), "done", tools=[fetch]))
    chat.say()
    assert (chat.report.outcome, chat.report.failed_tool_calls) == ("answered", 1)


def test_a_call_to_an_unknown_tool_counts():
    chat = Chat(agent(call("invented"), "done", tools=[lookup]))
    chat.say()
    assert [(c.tool, c.status) for c in chat.report.tool_calls] == [("invented", "error")]


def test_errors_that_a_retry_plugin_absorbs_are_seen_and_make_a_loop():
    def broken():
        raise TimeoutError("always")

    chat = Chat(
        agent(*[call("broken")] * 3, "gave up", tools=[broken]),
        plugins=[ReflectAndRetryToolPlugin()],
    )
    chat.say()
    assert (chat.report.failed_tool_calls, chat.report.is_runaway) == (3, True)


def test_a_result_supplied_by_a_callback_counts_once():
    helper = agent(call("lookup"), "ok", tools=[lookup], before_tool_callback=lambda **_: {"v": 1})
    chat = Chat(helper)
    chat.say()
    assert [each.status for each in chat.report.tool_calls] == ["ok"]


def test_a_final_answer_tool_is_terminal():
    class Answer(BaseModel):
        city: str

    chat = Chat(
        agent(call("set_model_response", city="Oslo"), tools=[lookup], output_schema=Answer)
    )
    chat.say()
    assert (shape(chat.report), chat.report.outcome) == ([("helper", 1, True)], "answered")


@pytest.mark.parametrize("root", [lambda a: a, sequence])
def test_a_transfer_ends_its_pass_and_the_next_turn_begins_at_the_new_agent(root):
    def billing_answers(_):
        seen.append(chat.connector.counters.queued + chat.connector.counters.exported)
        return "paid"

    seen, billing = [], agent(billing_answers, name="billing")
    front = agent(call("transfer_to_agent", agent_name="billing"), sub_agents=[billing])
    chat = Chat(root(front))
    chat.say()
    assert shape(chat.report) == [("helper", 1, False), ("billing", 0, True)]
    assert seen == [2]  # the first pass and its call left before the second agent answered
    if root is not sequence:
        chat.say()
        assert chat.reports[1].agent == "billing"


def test_an_agent_tools_passes_belong_to_the_turn_and_inherit_its_labels():
    inner = agent(call("lookup"), "found", name="inner", tools=[lookup])
    chat = Chat(
        agent(call("inner", request="x"), "done", tools=[AgentTool(inner)]), labels={"team": "a"}
    )
    chat.say()
    assert shape(chat.report) == [
        ("helper", 1, False),
        ("inner", 1, False),
        ("inner", 0, True),
        ("helper", 0, True),
    ]
    spans = chat.rows("select distinct turn_id, session_id, labels from spans")
    assert len(spans) == 1
    assert chat.report.history_growth == 3


def test_parallel_and_loop_agents_keep_their_passes_apart():
    async def slowly(key: str):
        await asyncio.sleep(0.01 * len(key))
        return key

    def worker(name, count):
        return agent([call("slowly", key=name)] * count, "ok", name=name, tools=[slowly])

    both = sequence(worker("long", 1), worker("x", 2), kind=ParallelAgent, name="both")
    chat = Chat(sequence(both, kind=LoopAgent, max_iterations=2))
    chat.say()
    assert sorted(shape(chat.report)) == [
        *[("long", 0, True)] * 2,
        ("long", 1, False),
        *[("x", 0, True)] * 2,
        ("x", 2, False),
    ]


def test_a_task_agents_passes_belong_to_the_turn():
    task = agent(call("finish_task", result="booked"), name="booker", mode="task")
    chat = Chat(agent(call("booker", request="book"), "done", sub_agents=[task]))
    assert texts(chat.say()) == ["done"]
    assert [(each.agent, each.is_terminal) for each in chat.report.passes] == [
        ("helper", False),
        ("booker", True),
        ("helper", True),
    ]
    assert chat.report.outcome == "answered"


def test_a_node_that_is_retried_has_a_failed_pass_in_an_answered_turn():
    retried = agent(ConnectionError(), "done", retry_config=RetryConfig(initial_delay=0.001))
    chat = Chat(Workflow(name="flow", edges=[(START, retried)]))
    chat.say()
    assert [each.status for each in chat.report.passes] == ["error", "ok"]
    assert chat.report.outcome == "answered"


def test_a_parallel_workers_items_keep_their_passes_apart():
    async def step(request):
        await asyncio.sleep(0)
        return "done" if len(request.contents) > 1 else call("lookup")

    def items():
        return ["a", "b", "c"]

    worker = agent(step, tools=[lookup], parallel_worker=True)
    chat = Chat(Workflow(name="flow", edges=[(START, items, worker)]))
    chat.say()
    assert sorted(shape(chat.report)) == [("helper", 0, True)] * 3 + [("helper", 1, False)] * 3


def test_a_workflows_nodes_share_one_turn():
    def shout(node_input: str):
        return node_input.upper()

    first, second = agent(call("lookup"), "a", tools=[lookup]), agent("b", name="second")
    chat = Chat(Workflow(name="flow", edges=[(START, first, second, shout)]))
    chat.say()
    assert shape(chat.report) == [("helper", 1, False), ("helper", 0, True), ("second", 0, True)]
    assert (chat.report.agent, chat.report.outcome) == ("flow", "answered")


def test_the_synchronous_runner():
    chat = Chat(agent(call("lookup"), "done", tools=[lookup]))
    message = types.UserContent("hello")
    assert texts(chat.runner.run(user_id="ada", session_id="s", new_message=message)) == ["done"]
    assert (chat.report.outcome, chat.report.pass_count) == ("answered", 2)


@pytest.mark.slow
def test_200_concurrent_turns_do_not_mix():
    async def step(request):
        number = int(request.contents[0].parts[0].text)
        await asyncio.sleep(number % 7 / 1000)
        is_done = len(request.contents) > 2 * (number % 2)
        part = types.Part(text="done") if is_done else call("lookup", key=str(number))
        return LlmResponse(content=types.ModelContent(part), usage_metadata=usage(number, 1))

    chat = Chat(agent(step, tools=[lookup]))

    async def main():
        await asyncio.gather(*(chat.ask(str(n), session=str(n)) for n in range(200)))

    asyncio.run(main())
    rows = chat.rows("select session_id, pass_count, tool_call_count, input_tokens from turns")
    expected = {(str(n), 1 + n % 2, n % 2, n * (1 + n % 2)) for n in range(200)}
    assert {tuple(row.values()) for row in rows} == expected
    assert len(rows) == len(chat.reports) == 200
    assert {report.callback_ms for report in chat.reports} == {0}


@pytest.fixture
def clock(time_machine):
    """Only the test moves it, so that every part of a pass has an exact length."""
    time_machine.move_to(time.time() // 1, tick=False)
    return lambda seconds: lambda *_, **__: time_machine.shift(seconds)


@pytest.mark.parametrize("root", [lambda a: a, sequence])
@pytest.mark.parametrize("hook", ["before_model", "after_model", "before_tool", "after_tool"])
@pytest.mark.parametrize("owner", ["agent", "plugin"])
def test_a_slow_hook_shows_apart_from_the_model_and_the_tool(clock, root, hook, owner):
    async def slow(*_, **__):
        clock(4)()

    def fetch():
        clock(2)()

    hooks = {f"{hook}_callback": slow}
    helper = agent(
        lambda _: clock(1)() or call("fetch"),
        "done",
        tools=[fetch],
        **(hooks if owner == "agent" else {}),
    )
    plugins = [type("Slow", (BasePlugin,), hooks)("slow")] if owner == "plugin" else []
    chat = Chat(root(helper), plugins=plugins)
    chat.say()
    first = chat.report.passes[0]
    split = (first.model_latency_ms, first.tool_latency_ms, first.callback_ms, first.duration_ms)
    assert split == pytest.approx((1000, 2000, 4000, 7000), abs=0.1)


def test_a_slow_event_hook_shows_and_a_slow_session_store_is_the_rest(clock):
    class Audit(BasePlugin):
        async def on_event_callback(self, **_):
            clock(4)()

    chat = Chat(agent(call("lookup"), "done", tools=[lookup]), plugins=[Audit("audit")])
    append = chat.runner.session_service.append_event
    chat.runner.session_service.append_event = lambda **kept: clock(1)() or append(**kept)
    chat.say()
    rows = chat.rows(
        "select round(callback_ms) c, round(other_ms) o from passes order by started_at"
    )
    assert rows == [{"c": 8000, "o": 1000}, {"c": 4000, "o": 0}]


def test_passes_keep_their_order_on_a_clock_that_stands_still(clock):
    steps = [call("lookup", key=str(n)) for n in range(6)]
    chat = Chat(agent(*steps, "done", tools=[lookup]))
    chat.say()
    rows = chat.rows("select history_length from passes order by pass_index")
    assert [row["history_length"] for row in rows] == [1, 3, 5, 7, 9, 11, 13]


def test_fingerprints_follow_the_template_and_the_declarations():
    def prints(instruction="Help {name}.", tools=(lookup,), name="Ada"):
        chat = Chat(agent("ok", instruction=instruction, tools=list(tools)))
        chat.say(state_delta={"name": name})
        return chat.report.instruction_fingerprint, chat.report.tools_fingerprint

    def changed(key: int = 1) -> dict:
        """Look a key up."""

    changed.__name__ = "lookup"
    instruction, tools = prints()
    assert prints(name="Bob") == (instruction, tools)
    assert [a == b for a, b in zip(prints("Aid {name}."), prints(), strict=True)] == [False, True]
    assert prints(tools=[changed])[1] != tools
    assert prints(lambda _: "one") == prints(lambda _: "one") != prints(lambda _: "two")


def test_a_model_that_cannot_be_wrapped_is_still_counted():
    helper, real = agent("unused"), Script("done")
    vars(helper.model)["generate_content_async"] = lambda request, stream: Script.__dict__[
        "generate_content_async"
    ].__wrapped__(real, request)
    chat = Chat(helper)
    assert texts(chat.say()) == ["done"]
    [only] = chat.report.passes
    assert (only.status, only.input_tokens, only.callback_ms) == ("ok", 100, None)
