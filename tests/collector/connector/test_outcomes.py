"""Exactly one report, with the right outcome, however a turn ends."""

import asyncio
import gc
from contextlib import aclosing

import pytest
from fastapi.openapi.models import APIKey
from google.adk.agents import LoopAgent, ParallelAgent, RunConfig
from google.adk.agents.invocation_context import LlmCallsLimitExceededError
from google.adk.agents.run_config import StreamingMode
from google.adk.apps import ResumabilityConfig
from google.adk.auth import AuthConfig
from google.adk.events import RequestInput
from google.adk.models import LlmResponse
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools import FunctionTool, LongRunningFunctionTool, exit_loop
from google.adk.tools.agent_tool import AgentTool
from google.adk.workflow import START, Workflow
from google.genai import types

from tests.support.adk import (
    ADK_VERSION,
    ROOTS,
    Chat,
    agent,
    answer_to,
    call,
    calls_in,
    hang,
    lookup,
    sequence,
    texts,
    usage,
)


def ending(report):
    return report.outcome, report.error_type, [each.status for each in report.passes]


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.001)


@ROOTS
def test_an_answer(root):
    chat = Chat(root(agent(call("lookup"), "done", tools=[lookup])))
    chat.say()
    assert ending(chat.report) == ("answered", None, ["ok", "ok"])
    assert chat.report.agent == chat.app.root_agent.name


@ROOTS
def test_a_model_error_reaches_the_caller_unchanged(root):
    error = ConnectionError("down")
    chat = Chat(root(agent(error)))
    with pytest.raises(ConnectionError) as raised:
        chat.say()
    assert raised.value is error
    assert ending(chat.report) == ("failed", "ConnectionError", ["error"])
    assert (chat.report.terminal_rate, chat.report.persist_failed) == (0, False)


@ROOTS
def test_a_tool_error(root):
    def broken():
        raise KeyError("x")

    chat = Chat(root(agent(call("broken"), tools=[broken])))
    with pytest.raises(KeyError):
        chat.say()
    assert ending(chat.report) == ("failed", "KeyError", ["ok"])
    assert [(c.status, c.error_type) for c in chat.report.tool_calls] == [("error", "KeyError")]


@ROOTS
def test_the_call_that_max_llm_calls_refuses_is_no_pass(root):
    chat = Chat(root(agent(call("lookup"), tools=[lookup])))
    with pytest.raises(LlmCallsLimitExceededError):
        chat.say(run_config=RunConfig(max_llm_calls=3))
    assert ending(chat.report) == ("budget_exceeded", "LlmCallsLimitExceededError", ["ok"] * 3)
    assert chat.report.is_runaway


def test_a_model_error_that_a_callback_handles_is_a_failed_pass_in_an_answered_turn():
    def apologize(**_):
        return LlmResponse(content=types.ModelContent("sorry"), usage_metadata=usage(5, 5))

    chat = Chat(agent(ConnectionError(), on_model_error_callback=apologize))
    assert texts(chat.say()) == ["sorry"]
    assert ending(chat.report) == ("answered", None, ["error"])
    assert chat.report.input_tokens is None


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ({"error_code": "SAFETY", "finish_reason": "SAFETY"}, ("refused", None, ["refused"])),
        ({"error_code": types.BlockedReason.BLOCKLIST}, ("refused", None, ["refused"])),
        ({"error_code": "MAX_TOKENS"}, ("failed", "MAX_TOKENS", ["error"])),
        (
            {"error_code": "MAX_TOKENS", "content": types.ModelContent("Once upon")},
            ("answered", None, ["ok"]),
        ),
        ({}, ("failed", "MODEL_RETURNED_NO_CONTENT", ["ok"])),
    ],
)
def test_a_clean_run_is_not_always_an_answer(response, expected):
    chat = Chat(agent(LlmResponse(**response)))
    chat.say()
    assert ending(chat.report) == expected


def test_a_turn_that_ends_on_exit_loop_is_answered():
    chat = Chat(sequence(agent("draft", call("exit_loop"), tools=[exit_loop]), kind=LoopAgent))
    chat.say()
    assert ending(chat.report) == ("answered", None, ["ok", "ok"])


def test_a_failed_branch_fails_the_turn_and_cancels_its_sibling():
    slow = agent(hang, name="slow")

    async def fail(_):
        await until(lambda: slow.model.requests)
        return ValueError()

    chat = Chat(sequence(slow, agent(fail, name="bad"), kind=ParallelAgent))
    with pytest.raises((ValueError, ExceptionGroup)):
        chat.say()
    assert ending(chat.report) == ("failed", "ValueError", ["cancelled", "error"])


@ROOTS
@pytest.mark.parametrize("where", ["model", "tool", "callback", "agent_tool", "next_agent"])
def test_cancellation_is_reported_at_once_though_the_task_lives_on(root, where):
    reached = []

    async def stall(*_, **__):
        reached.append(True)
        await hang()

    async def wait():
        await stall()

    built = {
        "model": lambda: agent(stall),
        "tool": lambda: agent(call("wait"), tools=[wait]),
        "callback": lambda: agent("never", before_model_callback=stall),
        "agent_tool": lambda: agent(
            call("inner", request="x"), tools=[AgentTool(agent(stall, name="inner"))]
        ),
        "next_agent": lambda: sequence(
            agent("one"), agent("two", name="late", before_agent_callback=stall), name="both"
        ),
    }
    chat = Chat(root(built[where]()))

    async def main():
        async def expire():
            await until(lambda: reached)
            limit.reschedule(0)

        timer = asyncio.create_task(expire())
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(None) as limit:
                await chat.ask()
        await timer
        return list(chat.reports)

    [report] = asyncio.run(main())
    passes, calls = {
        "model": (["cancelled"], []),
        "tool": (["ok"], ["cancelled"]),
        "callback": ([], []),
        "agent_tool": (["ok", "cancelled"], ["cancelled"]),
        "next_agent": (["ok"], []),
    }[where]
    assert ending(report) == ("cancelled", None, passes)
    assert [each.status for each in report.tool_calls] == calls
    assert chat.reports == [report]


@pytest.mark.slow
@ROOTS
def test_cancellation_at_every_step_gives_one_report_that_counts_every_call(root):
    async def pause(**_):
        await asyncio.sleep(0)

    async def ask_for_tool(request):
        await asyncio.sleep(0)
        return "done" if len(request.contents) > 1 else call("lookup")

    helper = agent(ask_for_tool, tools=[lookup], before_model_callback=pause)
    chat, outcomes = Chat(root(helper)), set()

    async def cancel_after(steps):
        read = []

        async def consume():
            async for event in chat.stream(session=f"s{steps}"):
                read.append(event)
                await asyncio.sleep(0)

        task = asyncio.create_task(consume())
        for _ in range(steps):
            await asyncio.sleep(0)
        was_running = task.cancel()
        await asyncio.wait([task])
        await until(lambda: chat.reports)
        return was_running, read

    for steps in range(1, 200):
        was_running, read = asyncio.run(cancel_after(steps))
        report = chat.report
        assert report.outcome == ("answered" if "done" in texts(read) else "cancelled"), steps
        assert report.pass_count == len(helper.model.requests), steps
        outcomes.add(report.outcome)
        chat.reports.clear()
        helper.model.requests.clear()
        if not was_running:
            break
    assert outcomes == {"answered", "cancelled"}


@pytest.mark.skipif(ADK_VERSION < (2, 17), reason="run_async has no abort_signal")
def test_the_abort_signal():
    async def main():
        signal = asyncio.Event()

        async def abort(_):
            signal.set()
            await hang()

        chat = Chat(agent(abort))
        await chat.ask(abort_signal=signal)
        return chat.report

    assert ending(asyncio.run(main())) == ("cancelled", None, ["cancelled"])


# ADK raises this when a loop closes on a Workflow's unfinished stream, with no connector too.
@pytest.mark.filterwarnings("ignore:.*async_generator object run_node_async")
@ROOTS
@pytest.mark.parametrize("leaves", ["closing", "to_the_collector", "with_the_loop"])
@pytest.mark.parametrize(("stop_at", "outcome"), [(1, "cancelled"), (3, "answered")])
def test_a_caller_that_stops_reading(root, leaves, stop_at, outcome):
    chat = Chat(root(agent(call("lookup"), "done", tools=[lookup])))

    async def main():
        events = chat.stream()
        for _ in range(stop_at):
            await anext(events)
        if leaves == "closing":
            await events.aclose()
        elif leaves == "to_the_collector":
            del events
            await until(lambda: chat.reports)

    asyncio.run(main())
    gc.collect(1)
    chat.connector.close()
    assert chat.report.outcome == outcome


@pytest.mark.parametrize(
    "root", [sequence, lambda a, b: Workflow(name="flow", edges=[(START, a, b)])]
)
def test_leaving_at_an_earlier_steps_answer_is_a_cancellation(root):
    chat = Chat(root(agent("one", name="first"), agent("two", name="second")))

    async def main():
        async with aclosing(chat.stream()) as events:
            assert (await anext(events)).is_final_response()

    asyncio.run(main())
    assert ending(chat.report) == ("cancelled", None, ["ok"])


def test_leaving_mid_stream_keeps_the_usage_so_far():
    chat = Chat(sequence(agent("a long answer")))

    async def main():
        streamed = chat.stream(run_config=RunConfig(streaming_mode=StreamingMode.SSE))
        async with aclosing(streamed) as events:
            await anext(events)

    asyncio.run(main())
    assert ending(chat.report) == ("cancelled", None, ["cancelled"])
    assert (chat.report.input_tokens, chat.report.output_tokens) == (100, 1)


def test_close_ends_a_turn_whose_stream_is_still_held():
    chat = Chat(agent(call("lookup"), tools=[lookup]))

    async def main():
        async with aclosing(chat.stream()) as events:
            await anext(events)
            await chat.runner.close()
            assert not chat.reports  # another runner's turns may share the plugin
            chat.connector.close()
            assert chat.report.outcome == "cancelled"

    asyncio.run(main())
    assert len(chat.reports) == 1


def test_each_event_may_be_read_by_a_task_of_its_own():
    chat = Chat(agent(call("lookup"), "done", tools=[lookup]))

    async def main():
        events = chat.stream()
        while await asyncio.ensure_future(anext(events, None)):
            pass

    asyncio.run(main())
    assert ending(chat.report) == ("answered", None, ["ok", "ok"])


def test_a_turn_run_while_handling_a_cancellation_is_not_cancelled():
    chat = Chat(sequence(agent(call("exit_loop"), tools=[exit_loop]), agent("b", name="b")))

    async def main():
        try:
            raise asyncio.CancelledError
        except asyncio.CancelledError:
            await chat.ask()

    asyncio.run(main())
    assert chat.report.outcome == "answered"


@ROOTS
@pytest.mark.parametrize("is_resumable", [False, True])
def test_a_confirmation_pauses_and_another_process_links_to_the_pause(root, is_resumable):
    def build(*steps):
        tool = FunctionTool(lookup, require_confirmation=True)
        app = {"resumability_config": ResumabilityConfig(is_resumable=is_resumable)}
        return Chat(root(agent(*steps, tools=[tool])), app=app)

    first, second = build("hi", call("lookup")), build("done")
    second.runner.session_service = first.runner.session_service
    first.say()
    [asked] = calls_in(first.say(), "adk_request_confirmation")
    second.say(answer_to(asked.id, asked.name, confirmed=True))

    paused, resumed = first.reports[1], second.report
    assert (paused.outcome, paused.resumes_turn_id, paused.failed_tool_calls) == ("paused", None, 0)
    assert [(c.status, c.pass_index) for c in paused.tool_calls] == [("paused", 1)]
    assert (resumed.outcome, resumed.resumes_turn_id) == ("answered", paused.turn_id)
    assert [(c.status, c.pass_index) for c in resumed.tool_calls] == [("ok", None)]
    assert resumed.turn_id != paused.turn_id


def test_each_resume_links_to_the_pause_before_it():
    tool = FunctionTool(lookup, require_confirmation=True)
    chat = Chat(agent(call("lookup"), call("lookup", key="b"), "done", tools=[tool]))
    events = chat.say()
    for confirmed in (True, False):
        [asked] = calls_in(events, "adk_request_confirmation")
        events = chat.say(answer_to(asked.id, asked.name, confirmed=confirmed))
    one, two, three = chat.reports
    assert (two.resumes_turn_id, three.resumes_turn_id) == (one.turn_id, two.turn_id)
    assert [each.status for each in three.tool_calls] == ["blocked"]


def test_a_plugin_may_turn_a_typed_yes_into_the_confirmation():
    class TypedConsent(BasePlugin):
        async def on_user_message_callback(self, *, invocation_context, user_message):
            for asked in calls_in(invocation_context.session.events, "adk_request_confirmation"):
                return answer_to(asked.id, asked.name, confirmed=True)
            return None

    tool = FunctionTool(lookup, require_confirmation=True)
    chat = Chat(agent(call("lookup"), "done", tools=[tool]), plugins=[TypedConsent("consent")])
    chat.say()
    chat.say("yes")
    chat.connector.close()
    paused, resumed = chat.reports
    assert (resumed.outcome, resumed.resumes_turn_id) == ("answered", paused.turn_id)


def test_a_request_for_credentials_pauses():
    def private(tool_context):
        scheme = APIKey(**{"type": "apiKey", "in": "header", "name": "key"})
        tool_context.request_credential(AuthConfig(auth_scheme=scheme, credential_key="k"))
        return {"pending": True}

    chat = Chat(agent(call("private"), tools=[private]))
    chat.say()
    assert (chat.report.outcome, chat.report.tool_calls[0].status) == ("paused", "paused")


@pytest.mark.parametrize(("result", "outcome"), [(None, "paused"), ({"ticket": 1}, "answered")])
def test_a_long_running_tool_pauses_unless_the_model_goes_on(result, outcome):
    def approve():
        return result

    chat = Chat(agent(call("approve"), "noted", tools=[LongRunningFunctionTool(approve)]))
    [asked] = calls_in(chat.say(), "approve")
    chat.say(answer_to(asked.id, "approve", approved=True))
    assert [report.outcome for report in chat.reports] == [outcome, "answered"]
    assert chat.reports[1].resumes_turn_id == chat.reports[0].turn_id


def test_a_workflow_that_asks_for_input_pauses():
    def ask():
        yield RequestInput(message="Which one?")

    chat = Chat(Workflow(name="flow", edges=[(START, agent("one"), ask, agent("two", name="b"))]))
    [asked] = calls_in(chat.say(), "adk_request_input")
    chat.say(answer_to(asked.id, asked.name, result="that"))
    assert [report.outcome for report in chat.reports] == ["paused", "answered"]
    assert chat.reports[1].resumes_turn_id == chat.reports[0].turn_id


def test_resuming_a_failed_invocation_with_no_message():
    app = {"resumability_config": ResumabilityConfig(is_resumable=True)}
    chat = Chat(sequence(agent(ConnectionError(), "done")), app=app)
    with pytest.raises(ConnectionError):
        chat.say()
    chat.say(None, invocation_id=chat.session().events[0].invocation_id)
    failed, resumed = chat.reports
    assert (resumed.outcome, resumed.resumes_turn_id) == ("answered", failed.turn_id)
    assert resumed.turn_id != failed.turn_id


@ROOTS
@pytest.mark.parametrize("author", ["user", "helper"])
def test_an_event_that_fails_to_persist_marks_the_turn(root, author):
    chat = Chat(root(agent("done")))
    service = chat.runner.session_service
    keep_in_memory = service.append_event

    async def append_event(session, event):
        if author != "user":
            await keep_in_memory(session, event)
        if event.author == author:
            raise OSError("the database is away")

    service.append_event = append_event
    with pytest.raises(OSError, match="away"):
        chat.say()
    gc.collect()
    assert (chat.report.outcome, chat.report.persist_failed) == ("failed", True)
