"""Guards beside each other, and beside the rest of ADK."""

import asyncio
from contextlib import aclosing, nullcontext, suppress

import pytest
from google.adk.agents import BaseAgent, LlmAgent, ParallelAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.events import Event
from google.adk.models import LlmResponse
from google.adk.planners import PlanReActPlanner
from google.adk.tools import FunctionTool
from google.adk.tools.agent_tool import AgentTool
from google.adk.workflow import START, JoinNode, Workflow, node
from google.genai import types
from pydantic import BaseModel

from tests.support.adk import (
    ADK_VERSION,
    ROOTS,
    Chat,
    Script,
    agent,
    answer_to,
    call,
    calls_in,
    hang,
    lookup,
    sequence,
    texts,
)
from turnscope import Budget, Check, GuardedBranch, PatternCheck, Verdict
from turnscope_agent.guards.policy import REFUSAL_REPLY, STOP_REPLY
from turnscope_agent.recorder import calls

STREAM = RunConfig(streaming_mode=StreamingMode.SSE)
NO_SECRET = PatternCheck("SECRET")
REDRAFT = PatternCheck("SECRET", guidance="Leave it out.")


def fan_out(*branches):
    return Workflow(name="flow", edges=[(START, branches, JoinNode(name="join"))])


FAN_OUTS = pytest.mark.parametrize(
    "parallel", [lambda *each: sequence(*each, kind=ParallelAgent), fan_out], ids=["agent", "flow"]
)


def everything_kept(chat, events):
    spans = chat.rows("select attributes from spans")
    return f"{events}{chat.session().model_dump_json()}{chat.reports}{spans}"


def assert_every_call_is_answered(chat):
    events = chat.session().events
    asked = [each.id for event in events for each in event.get_function_calls()]
    answered = [each.id for event in events for each in event.get_function_responses()]
    assert sorted(asked) == sorted(answered)


def paused_chat(*steps, root=lambda a: a, **settings):
    tool = FunctionTool(lookup, require_confirmation=True)
    chat = Chat(root(agent(call("lookup"), *steps, tools=[tool])), **settings)
    [asked] = calls_in(chat.say(), "adk_request_confirmation")
    return chat, answer_to(asked.id, asked.name, confirmed=True)


@ROOTS
def test_a_rejected_stream_runs_no_tool_and_reaches_no_state_span_or_log(root, caplog):
    caplog.set_level("DEBUG")
    steps = (["SECRET", call("lookup", key="x")], call("lookup"), "a SECRET too", "all fine")
    helper = agent(*steps, tools=[lookup], output_key="out")
    chat = Chat(root(helper), output_checks=[REDRAFT], capture_content=True)
    events = chat.say(run_config=STREAM)
    assert texts(events) == ["all fine"]
    assert chat.session().state["out"] == "all fine"
    assert [each.attempts for each in chat.report.passes] == [2, 2]
    assert chat.report.tool_call_count == 1
    assert "SECRET" not in everything_kept(chat, events) + caplog.text


class Remote(BaseAgent):
    async def _run_async_impl(self, ctx):
        yield Event(author=self.name, branch=ctx.branch, content=types.ModelContent("SECRET"))


@FAN_OUTS
@pytest.mark.parametrize("build", [lambda name: agent("SECRET", name=name), Remote])
def test_text_refused_inside_a_branch_is_not_its_result(parallel, build):
    first = GuardedBranch(build(name="first"), output_key="a")
    second = GuardedBranch(agent("fine", name="second", output_key="b"))
    chat = Chat(parallel(first, second), output_checks=[NO_SECRET])
    events = chat.say()
    assert texts(events).count(REFUSAL_REPLY) == 1
    assert chat.report.outcome == "refused"
    assert chat.session().state["status_a"] != "ok"
    assert "SECRET" not in everything_kept(chat, events)


@FAN_OUTS
def test_chunks_that_a_check_holds_back_keep_a_branch_from_idling(parallel):
    class Steady(Script):
        async def generate_content_async(self, llm_request, stream=False):
            async for response in super().generate_content_async(llm_request, stream):
                await asyncio.sleep(0.05)
                yield response

    words = " ".join(map(str, range(24)))
    writer = LlmAgent(name="writer", model=Steady(words), output_key="a")
    stuck = agent(hang, name="stuck", output_key="b")
    branches = [GuardedBranch(each, idle_timeout=1) for each in (writer, stuck)]
    chat = Chat(parallel(*branches), output_checks=[NO_SECRET])
    chat.say(run_config=STREAM)
    assert {each.branch: each.status for each in chat.report.branches} == {
        "a": "ok",
        "b": "timeout",
    }


@ROOTS
@pytest.mark.parametrize("budget", [Budget(max_calls_per_tool=2), Budget(max_passes=2)])
def test_a_budget_hit_among_parallel_tools_leaves_a_session_that_goes_on(root, budget):
    async def slow() -> str:
        await asyncio.sleep(0.02)
        return "done"

    inner = AgentTool(agent(call("lookup"), name="inner", tools=[lookup]))
    asked = [call("slow"), call("inner", request="go"), call("slow")]
    chat = Chat(root(agent(asked, "next", tools=[slow, inner])), budget=budget)
    assert texts(chat.say()) == [STOP_REPLY]
    assert_every_call_is_answered(chat)
    assert texts(chat.say()) == ["next"]
    assert [report.outcome for report in chat.reports] == ["stopped", "answered"]


@ROOTS
def test_a_timeout_on_an_agent_tool_ends_its_pass_and_the_turn_goes_on(root):
    inner = AgentTool(agent(hang, name="inner"))
    chat = Chat(root(agent(call("inner", request="go"), "sorry", tools=[inner])), tool_timeout=0.5)
    assert texts(chat.say()) == ["sorry"]
    assert chat.report.outcome == "answered"
    assert [each.status for each in chat.report.tool_calls] == ["timeout"]


def blob(mime_type, data=b"SECRET"):
    return types.Part(inline_data=types.Blob(mime_type=mime_type, data=data))


@pytest.mark.parametrize(
    "part",
    [
        blob("application/json; charset=utf-8"),
        blob("Text/Plain"),
        blob("application/x-sh"),
        blob("text/plain", "SECRET".encode("utf-16")),
        types.Part(inline_data=types.Blob(mime_type="image/png", data=b"1", display_name="SECRET")),
        call("lookup", key="SECRET"),
    ],
)
def test_text_is_checked_in_whatever_part_it_comes(part):
    chat = Chat(agent("fine"), input_checks=[NO_SECRET])
    assert texts(chat.say(types.UserContent([part]))) == [REFUSAL_REPLY]


@ROOTS
def test_a_file_inside_an_answer_is_checked(root):
    chat, answer = paused_chat("done", root=root, input_checks=[NO_SECRET])
    file = types.FunctionResponsePart.from_bytes(data=b"SECRET", mime_type="text/plain")
    answer.parts[0].function_response.parts = [file]
    assert texts(chat.say(answer)) == [REFUSAL_REPLY]


@ROOTS
def test_a_picture_beside_a_confirmation_reaches_the_checks(root):
    def no_files(text, context):
        return Verdict.block() if any(part.inline_data for part in context.message.parts) else None

    chat, answer = paused_chat("done", root=root, input_checks=[no_files])
    answer.parts.append(blob("image/png", b"\x89PNG"))
    assert texts(chat.say(answer)) == [REFUSAL_REPLY]


@ROOTS
def test_new_text_under_an_old_invocation_id_does_not_pass_the_checks(root):
    helper = agent(ValueError(), "fine")
    resumable = {"resumability_config": {"is_resumable": True}}
    chat = Chat(root(helper), input_checks=[NO_SECRET], app=resumable)
    with pytest.raises(ValueError):
        chat.say()
    events = chat.say("SECRET", invocation_id=chat.session().events[0].invocation_id)
    assert "SECRET" not in f"{everything_kept(chat, events)}{helper.model.requests}"


def test_a_confirmation_sent_twice_at_once_is_two_checked_turns():
    async def main():
        first = asyncio.create_task(chat.ask(answer))
        await has_begun.wait()
        second = await chat.ask(answer)
        may_go_on.set()
        return await first, second

    async def held(request):
        has_begun.set()
        await may_go_on.wait()
        return call("unknown")

    has_begun, may_go_on = asyncio.Event(), asyncio.Event()
    chat, answer = paused_chat(held, "SECRET", output_checks=[NO_SECRET])
    first, second = asyncio.run(main())
    assert texts(first) == [REFUSAL_REPLY]
    assert texts(second) in ([], [REFUSAL_REPLY])  # newer versions find nothing left to do
    assert [each.pass_count for each in chat.reports] == [1, len(texts(second)), 2]


def test_a_turn_that_outlives_close_is_not_let_past_the_checks():
    def shut() -> str:
        chat.connector.close()
        return "closed"

    chat = Chat(agent(call("shut"), "SECRET", tools=[shut]), output_checks=[NO_SECRET])
    with pytest.raises(RuntimeError, match="checks cannot apply"):
        chat.say()


def test_a_fault_in_the_observer_does_not_let_a_draft_past(monkeypatch, caplog):
    chat = Chat(agent("fine", "SECRET"), output_checks=[NO_SECRET])
    chat.say()
    monkeypatch.setattr(calls, "_wrap_models", lambda agent: 1 / 0)
    assert texts(chat.say()) == [STOP_REPLY]
    caplog.clear()


@ROOTS
@pytest.mark.parametrize("callback", ["before_model_callback", "on_model_error_callback"])
def test_a_reply_from_a_cache_or_a_backup_model_is_checked(root, callback):
    def reply(**_):
        return LlmResponse(content=types.ModelContent("SECRET"))

    helper = agent(ConnectionError(), output_key="out", **{callback: reply})
    chat = Chat(root(helper), output_checks=[NO_SECRET], capture_content=True)
    events = chat.say()
    assert texts(events) == [REFUSAL_REPLY]
    assert "SECRET" not in everything_kept(chat, events)


@pytest.mark.parametrize("then", [lambda: asyncio.sleep(0), hang], ids=["allows", "hangs"])
def test_a_check_that_ignores_its_timeout_still_fails_closed(then):
    async def stubborn(text):
        with suppress(asyncio.CancelledError):
            await hang()
        await then()

    chat = Chat(agent("fine"), input_checks=[Check(stubborn, timeout=0.01)])
    events = asyncio.run(asyncio.wait_for(chat.ask(), 10))
    assert texts(events) == [REFUSAL_REPLY]
    assert [each.status for each in chat.report.checks] == ["timeout"]


def test_a_check_that_is_cancelled_from_inside_has_failed():
    async def broken(text):
        raise asyncio.CancelledError

    chat = Chat(agent("fine"), input_checks=[broken])
    assert texts(chat.say()) == [REFUSAL_REPLY]
    assert [each.status for each in chat.report.checks] == ["error"]


def test_a_failed_checks_error_does_not_carry_the_message_into_the_store():
    chat = Chat(agent("fine"), input_checks=[lambda text: int(text)], capture_content=True)
    assert "SECRET" not in everything_kept(chat, chat.say("SECRET"))


def test_a_message_that_an_earlier_verdict_kept_from_a_check_never_reaches_the_model():
    def legal(text):
        return Verdict.escalate() if "lawyer" in text else None

    helper = agent("fine")
    chat = Chat(helper, input_checks=[legal, NO_SECRET])
    events = chat.say("my lawyer has the SECRET") + chat.say("go on")
    assert chat.reports[0].needs_human
    assert "SECRET" not in f"{everything_kept(chat, events)}{helper.model.requests}"


def test_escapes_in_a_structured_answer_hide_nothing():
    chat = Chat(agent(r'{"code": "\u0053ECRET"}'), output_checks=[NO_SECRET])
    assert texts(chat.say()) == [REFUSAL_REPLY]


def test_a_refusal_that_the_model_fails_to_word_is_the_fixed_one():
    chat = Chat(agent(ConnectionError()), input_checks=[REDRAFT])
    assert texts(chat.say("SECRET")) == [REFUSAL_REPLY]
    assert (chat.report.outcome, chat.report.passes[0].status) == ("refused", "error")


def test_an_error_that_reaches_the_caller_after_a_stop_is_a_failure():
    async def broken() -> str:
        await asyncio.sleep(0.02)
        raise KeyError

    helper = agent([call("broken"), call("broken")], tools=[broken])
    chat = Chat(helper, budget=Budget(max_calls_per_tool=1))
    with pytest.raises(KeyError):
        chat.say()
    assert (chat.report.outcome, chat.report.error_type) == ("failed", "KeyError")


def replace_it(callback_context, llm_response):
    return LlmResponse(content=types.ModelContent("It is SECRET."))


def edit_it(callback_context, llm_response):
    llm_response.content.parts[0].text += " It is SECRET."


def say_it(callback_context):
    return types.ModelContent("It is SECRET.")


@ROOTS
@pytest.mark.parametrize(
    "callback",
    [
        {"after_model_callback": replace_it},
        {"after_model_callback": edit_it},
        {"before_agent_callback": say_it},
    ],
    ids=["replaces", "edits", "before_agent"],
)
def test_what_a_callback_writes_is_checked(root, callback):
    helper = agent("Fine.", output_key="out", **callback)
    chat = Chat(root(helper), output_checks=[PatternCheck("SECRET")])
    events = chat.say(run_config=RunConfig(streaming_mode=StreamingMode.SSE))
    assert "SECRET" not in str(events) + chat.session().model_dump_json()
    assert (texts(events)[-1], chat.report.outcome) == (REFUSAL_REPLY, "refused")


@pytest.mark.parametrize("root", [lambda a: a, sequence])  # a Workflow's node has one output
def test_so_is_what_a_callback_adds_after_the_answer(root):
    helper = agent("Fine.", after_agent_callback=say_it)
    chat = Chat(root(helper), output_checks=[PatternCheck("SECRET")])
    assert texts(chat.say()) == ["Fine.", REFUSAL_REPLY]
    assert "SECRET" not in chat.session().model_dump_json()


class Answer(BaseModel):
    city: str
    country: str = "unknown"


@ROOTS
@pytest.mark.parametrize(
    "build",
    [
        lambda: agent("It is Oslo.", after_model_callback=lambda **_: None),
        lambda: agent("/*PLANNING*/ Think. /*FINAL_ANSWER*/ Oslo.", planner=PlanReActPlanner()),
        lambda: agent(
            call("set_model_response", city="Oslo"), output_schema=Answer, tools=[lookup]
        ),
    ],
    ids=["unedited", "planner", "structured"],
)
def test_a_draft_that_only_adk_reshapes_is_checked_once(root, build):
    chat = Chat(root(build()), output_checks=[PatternCheck("SECRET")])
    assert "Oslo" in texts(chat.say(run_config=RunConfig(streaming_mode=StreamingMode.SSE)))[-1]
    assert [check.verdict for check in chat.report.checks] == ["allow"]


def test_a_cycle_of_function_nodes_ends_when_its_time_is_up():
    async def poll():
        await asyncio.sleep(0.01)
        return Event(route="again")

    def rest():
        return "not yet"

    first, second = node(poll), node(rest)
    flow = Workflow(
        name="flow", edges=[(START, first), (first, {"again": second}), (second, first)]
    )
    chat, events = Chat(flow, budget=Budget(max_seconds=0.05)), []

    async def read():
        async with asyncio.timeout(30), aclosing(chat.stream()) as stream:
            async for event in stream:
                events.append(event)

    with pytest.raises(RuntimeError, match="cycle") if ADK_VERSION < (2, 17) else nullcontext():
        asyncio.run(read())
    assert (texts(events), chat.report.outcome) == ([STOP_REPLY], "stopped")


def in_parallel_worker(helper):
    return node(helper, parallel_worker=True)


def gathered(helper):
    async def each(ctx, node_input):
        return await asyncio.gather(
            *(ctx.run_node(helper, item, use_sub_branch=True) for item in node_input)
        )

    return node(each, rerun_on_resume=True)


@pytest.mark.parametrize("side_by_side", [in_parallel_worker, gathered])
@pytest.mark.parametrize(
    ("budget", "tools_run"), [(Budget(max_passes=8), 6), (Budget(max_calls_per_tool=3), 3)]
)
def test_runs_of_one_node_side_by_side_are_no_cycle(side_by_side, budget, tools_run):
    def items():
        return list("abcdef")

    async def slow() -> str:
        await asyncio.sleep(0.02)
        return "done"

    workers = side_by_side(agent(call("slow"), tools=[slow]))
    chat = Chat(Workflow(name="flow", edges=[(START, items, workers)]), budget=budget)
    events = chat.say()
    assert (texts(events), chat.report.outcome) == ([STOP_REPLY], "stopped")
    assert not [event.error_code for event in events if event.error_code]
    assert [each.status for each in chat.report.tool_calls].count("ok") == tools_run
    assert_every_call_is_answered(chat)


def test_a_parallel_worker_of_functions_that_ends_late_is_no_cycle():
    def items():
        return list("abcdef")

    async def slow(node_input):
        await asyncio.sleep(0.05)
        return node_input

    flow = Workflow(name="flow", edges=[(START, items, in_parallel_worker(slow), agent("never"))])
    chat = Chat(flow, budget=Budget(max_seconds=0.02))
    assert (texts(chat.say()), chat.report.outcome) == ([STOP_REPLY], "stopped")


CARD = r'{"city": "Card:\n4111 1111 1111 1111"}'


@pytest.mark.parametrize(
    "build",
    [
        lambda: agent(CARD, output_schema=Answer),
        lambda: agent(f"```json\n{CARD}\n```"),
        lambda: agent(
            call("set_model_response", city="Card:\n4111 1111 1111 1111"),
            output_schema=Answer,
            tools=[lookup],
        ),
    ],
    ids=["schema", "fenced", "call"],
)
def test_an_escaped_line_break_hides_no_word_from_a_pattern(build):
    chat = Chat(build(), output_checks=[PatternCheck(r"\b(?:\d[ -]?){15}\d\b")])
    assert texts(chat.say()) == [REFUSAL_REPLY]


def test_escapes_in_a_callbacks_json_hide_nothing():
    def cached(**_):
        return LlmResponse(content=types.ModelContent(r'{"city": "Troms\u00f8"}'))

    def no_city(text):
        return Verdict.block() if "Tromsø" in text else None

    chat = Chat(agent("never", before_model_callback=cached), output_checks=[no_city])
    assert texts(chat.say()) == [REFUSAL_REPLY]
