"""Models, tools and set-ups that the wrapping of their classes could get wrong."""

import asyncio

import pytest
from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.tools import FunctionTool
from google.genai import types

from tests.support.adk import Chat, Script, agent, call, lookup, texts, usage
from turnscope_agent.recorder import prompts


def test_a_model_and_a_tool_that_call_their_base_classes_count_once():
    class Polite(Script):
        async def generate_content_async(self, llm_request, stream=False):
            async for response in super().generate_content_async(llm_request, stream):
                yield response

    class Logged(FunctionTool):
        async def run_async(self, *, args, tool_context):
            return await super().run_async(args=args, tool_context=tool_context)

    Chat(agent(call("lookup"), "done", tools=[lookup])).say()  # wraps the base classes
    model = Polite(call("lookup"), "done")
    chat = Chat(LlmAgent(name="helper", model=model, tools=[Logged(lookup)]))
    chat.say()
    assert [each.attempts for each in chat.report.passes] == [1, 1]
    assert (chat.report.input_tokens, chat.report.tool_call_count) == (400, 1)


def test_a_backup_model_that_an_error_callback_asks_is_a_second_attempt():
    async def fall_back(callback_context, llm_request, error):
        llm_request.model = backup.model
        return [each async for each in backup.generate_content_async(llm_request)][-1]

    class Backup(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            yield LlmResponse(
                content=types.ModelContent(call("lookup")), usage_metadata=usage(100, 10)
            )

    backup = Backup(model="gemini-2.5-pro")
    helper = agent(ConnectionError(), "done", tools=[lookup], on_model_error_callback=fall_back)
    chat = Chat(helper)
    chat.say()
    first, _ = chat.report.passes
    assert (first.model, first.attempts, first.status) == ("gemini-2.5-pro", 2, "ok")
    assert (first.input_tokens, first.tool_call_count) == (100, 1)
    assert chat.rows("select input_tokens, cost_usd from turns") == [
        {"input_tokens": 400, "cost_usd": pytest.approx(chat.report.cost_usd)}
    ]


@pytest.mark.parametrize("stage", ["before", "after"])
def test_a_callback_that_sends_the_request_itself_adds_an_attempt(stage):
    async def ask_too(llm_request=None, **_):
        async for _ in Script("noted").generate_content_async(llm_request or model.requests[-1]):
            pass

    model = Script("done")
    chat = Chat(LlmAgent(name="helper", model=model, **{f"{stage}_model_callback": ask_too}))
    assert texts(chat.say()) == ["done"]
    assert [(each.attempts, each.input_tokens) for each in chat.report.passes] == [(2, 200)]
    assert chat.rows("select input_tokens from turns") == [{"input_tokens": 200}]


@pytest.mark.parametrize(("total", "output"), [(2050, 50), (2060, 60), (None, 60)])
def test_thinking_that_litellm_reports_twice_counts_once(total, output):
    counts = usage(2000, 50, thoughts_token_count=10, total_token_count=total)
    chat = Chat(agent(LlmResponse(content=types.ModelContent("hi"), usage_metadata=counts)))
    chat.say()
    assert (chat.report.output_tokens, chat.report.thinking_tokens) == (output, 10)


class Opaque:
    def model_dump(self):
        raise NotImplementedError

    def __bool__(self):
        raise ValueError("as an array's does")


@pytest.mark.parametrize(
    "result", [{"value": Opaque()}, {"error": Opaque()}, "x" * 5_000_000], ids=range(3)
)
def test_a_result_that_is_huge_or_cannot_be_read_is_still_a_call(result):
    def odd():
        return result

    helper = agent(call("odd"), "done", tools=[odd], after_tool_callback=lambda **_: {"ok": 1})
    chat = Chat(helper, capture_content=True)
    chat.say()
    assert [each.status for each in chat.report.tool_calls] == ["ok"]
    [row] = chat.rows("select attributes from spans where name = 'turnscope.tool'")
    assert len(str(row)) < 20_000


def test_capturing_a_result_does_not_use_up_its_iterators():
    def rows():
        return {"rows": iter([1, 2])}

    def listed(tool_response, **_):
        return {"rows": list(tool_response["rows"])}

    helper = agent(call("rows"), "done", tools=[rows], after_tool_callback=listed)
    events = Chat(helper, capture_content=True).say()
    assert events[1].get_function_responses()[0].response == {"rows": [1, 2]}


def test_a_prompt_that_cannot_be_fingerprinted_costs_no_pass(monkeypatch, caplog):
    monkeypatch.setattr(prompts, "fingerprint", lambda value: 1 / 0)
    chat = Chat(agent("done"))
    chat.say()
    assert (chat.report.input_tokens, chat.report.tools_fingerprint) == (100, None)
    caplog.clear()


def test_two_connectors_keep_their_turns_apart_under_the_same_ids():
    async def main():
        return await asyncio.gather(*(chat.ask(invocation_id="job-1") for chat in chats))

    async def slowly(request):
        await asyncio.sleep(0.01)
        return call("lookup")

    chats = [Chat(agent(*[slowly] * count, "done", tools=[lookup])) for count in (1, 2)]
    assert [texts(events) for events in asyncio.run(main())] == [["done"], ["done"]]
    assert [(chat.report.outcome, chat.report.pass_count) for chat in chats] == [
        ("answered", 2),
        ("answered", 3),
    ]


def test_a_tool_that_runs_another_connectors_app_makes_a_turn_of_its_own():
    async def consult() -> str:
        return texts(await inner.ask(session="other"))[0]

    inner = Chat(agent("advice", name="adviser"))
    outer = Chat(agent(call("consult"), "done", tools=[consult]))
    outer.say()
    assert inner.connector.flush()
    assert outer.rows("select agent, pass_count from turns order by started_at") == [
        {"agent": "helper", "pass_count": 2},
        {"agent": "adviser", "pass_count": 1},
    ]
