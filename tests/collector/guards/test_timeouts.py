import asyncio
import threading
import time

import pytest
from google.adk.tools import FunctionTool

from tests.support.adk import Chat, agent, answer_to, call, calls_in, hang, lookup, texts


async def wait():
    await hang()


def result_seen_by(helper):
    return helper.model.requests[-1].contents[-1].parts[0].function_response.response


def test_the_model_gets_an_error_that_it_can_act_on():
    seen = []
    helper = agent(
        call("wait"), "sorry", tools=[wait], before_tool_callback=lambda **_: seen.append(1)
    )
    chat = Chat(helper, tool_timeout=0.05)
    assert texts(chat.say()) == ["sorry"]
    assert "wait gave no result within 0.05 seconds" in result_seen_by(helper)["error"]
    assert seen == [1]
    [row] = chat.rows("select status, error_type from tool_calls")
    assert row == {"status": "timeout", "error_type": "TimeoutError"}
    assert [(c.name, c.reason) for c in chat.report.checks] == [("tool_timeout", "wait")]
    assert chat.report.outcome == "answered"


def test_it_holds_for_a_tool_that_blocks():
    release = threading.Event()

    def block():
        release.wait(60)

    chat = Chat(agent(call("block"), "sorry", tools=[block]), tool_timeout={"block": 0.05})
    assert texts(chat.say()) == ["sorry"]
    release.set()
    assert chat.report.tool_calls[0].status == "timeout"


def test_a_sync_tool_in_time_runs_once_and_keeps_its_state_and_errors():
    runs = []

    def note(tool_context):
        runs.append(1)
        tool_context.state["noted"] = True

    def broken():
        raise TimeoutError("its own")

    chat = Chat(agent(call("note"), call("broken"), tools=[note, broken]), tool_timeout=60)
    with pytest.raises(TimeoutError, match="its own"):
        chat.say()
    assert (runs, chat.session().state) == ([1], {"noted": True})
    assert [each.status for each in chat.report.tool_calls] == ["ok", "error"]


def test_other_tools_have_no_timeout_and_stay_on_the_loop():
    def where():
        return threading.current_thread().name

    helper = agent(call("where"), "done", tools=[where, lookup])
    Chat(helper, tool_timeout={"lookup": 1}).say()
    assert result_seen_by(helper) == {"result": threading.current_thread().name}


def test_it_covers_the_call_that_runs_after_a_confirmation():
    tool = FunctionTool(wait, require_confirmation=True)
    chat = Chat(agent(call("wait"), "sorry", tools=[tool]), tool_timeout=0.05)
    [asked] = calls_in(chat.say(), "adk_request_confirmation")
    resumed = chat.ask(answer_to(asked.id, asked.name, confirmed=True))
    assert texts(asyncio.run(asyncio.wait_for(resumed, 60))) == ["sorry"]


def test_async_code_that_blocks_cannot_be_cut_off_and_is_named(caplog):
    async def hog():
        time.sleep(0.3)

    Chat(agent(call("hog"), "done", tools=[hog]), tool_timeout=0.01).say()
    assert "hog outran its timeout" in caplog.text
