"""Budgets and the loop rule really end a turn, in every shape, and leave a usable session."""

import asyncio

import pytest
from google.adk.agents import BaseAgent, LoopAgent, ParallelAgent
from google.adk.events import Event
from google.adk.tools.agent_tool import AgentTool
from google.adk.workflow import START, Workflow
from pydantic import BaseModel

from tests.support.adk import ADK_VERSION, Chat, agent, call, hang, lookup, sequence, texts
from turnscope import Budget, GuardedBranch, GuardedConnector, TurnscopeError
from turnscope_agent.recorder.current_turn import is_stopped

STOP = "Stopped."


class Answer(BaseModel):
    city: str


class Forever(BaseAgent):
    """A hand-written loop that ignores escalation."""

    async def _run_async_impl(self, ctx):
        while True:
            async for event in self.sub_agents[0].run_async(ctx):
                yield event


def looper(name="looper", **settings):
    return agent(call("lookup"), name=name, tools=[lookup], **settings)


def cycle(*agents):
    def again():
        yield Event(route="again")

    return Workflow(name="flow", edges=[(START, *agents, again), (again, {"again": agents[0]})])


def as_tool(inner, **settings):
    return agent(call(inner.name, request="go"), name="outer", tools=[AgentTool(inner, **settings)])


def loop(*agents, name="loop"):
    return sequence(*agents, kind=LoopAgent, name=name)


def transfers():
    second = agent(call("transfer_to_agent", agent_name="first"), name="second")
    return agent(call("transfer_to_agent", agent_name="second"), name="first", sub_agents=[second])


SHAPES = {
    "agent": looper,
    "schema": lambda: looper(output_schema=Answer, output_key="answer"),
    "sequence": lambda: sequence(looper(), agent("later", instruction="{missing}")),
    "parallel": lambda: sequence(looper("a"), looper("b"), looper("c"), kind=ParallelAgent),
    "loop": lambda: loop(agent("again"), agent("more", name="more")),
    "parallel_in_loop": lambda: loop(sequence(looper("a"), looper("b"), kind=ParallelAgent)),
    "nested_loops": lambda: loop(loop(agent("again"), name="inner")),
    "branch_in_loop": lambda: loop(GuardedBranch(agent("again", output_key="a"))),
    "workflow_cycle": lambda: cycle(agent("again"), agent("more", name="more")),
    "workflow_schema": lambda: cycle(agent('{"city": "Oslo"}', output_schema=Answer)),
    "workflow_fan_out": lambda: Workflow(name="flow", edges=[(START, (looper("a"), looper("b")))]),
    "agent_tool": lambda: as_tool(looper()),
    "agent_tool_schema": lambda: as_tool(looper(output_schema=Answer)),
    "loop_in_agent_tool": lambda: as_tool(loop(agent("again"))),
    "agent_tool_in_cycle": lambda: cycle(as_tool(looper())),
    "agent_tool_passed_on": lambda: as_tool(looper(), skip_summarization=True),
    "single_turn_sub_agent": lambda: agent(
        call("looper", request="go"), sub_agents=[looper(mode="single_turn")]
    ),
    "task_in_workflow": lambda: cycle(looper(mode="task")),
    "transfers": transfers,
}


def unanswered(contents):
    parts = [part for content in contents if content for part in content.parts or ()]
    asked = sorted(part.function_call.name for part in parts if part.function_call)
    return asked != sorted(part.function_response.name for part in parts if part.function_response)


def verdicts(report):
    return [(each.name, each.stage, each.verdict) for each in report.checks]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_stop_ends_the_turn_with_one_reply_and_the_next_turn_runs(shape):
    chat = Chat(SHAPES[shape](), budget=Budget(max_passes=4), stop_reply=STOP)
    for turn in range(2):
        events = asyncio.run(asyncio.wait_for(chat.ask(), 60))
        report = chat.reports[turn]
        assert (report.outcome, report.error_type, report.pass_count) == ("stopped", None, 4)
        assert verdicts(report) == [("max_passes", "budget", "stop")]
        assert (texts(events)[-1], texts(events).count(STOP)) == (STOP, 1)
        assert not [event.error_code for event in events if event.error_code]
    stored = chat.session().events
    assert texts(stored).count(STOP) == 2
    assert not unanswered(event.content for event in stored)


def test_a_stopped_task_agent_goes_on_in_the_next_turn():
    steps = call("lookup"), call("finish_task", result="booked")
    task = agent(*steps, name="booker", mode="task", tools=[lookup])
    root = agent(call("booker", request="go"), "done", sub_agents=[task])
    chat = Chat(root, budget=Budget(max_passes=2), stop_reply=STOP)
    assert (texts(chat.say()), texts(chat.say("go on"))) == ([STOP], ["done"])


def test_the_reply_is_marked_and_later_nodes_do_not_take_it_for_a_result():
    published = []

    def publish(node_input):
        published.append(node_input)

    flow = Workflow(name="flow", edges=[(START, looper(), publish)])
    events = Chat(flow, budget=Budget(max_passes=1)).say()
    assert events[-1].custom_metadata == {"turnscope": {"guard": "max_passes", "verdict": "stop"}}
    assert published == []


@pytest.mark.parametrize(
    "fan_out",
    [
        lambda *both: sequence(*both, kind=ParallelAgent),
        lambda *both: Workflow(name="flow", edges=[(START, both)]),
    ],
)
def test_a_stop_lets_a_siblings_running_tool_finish(fan_out):
    async def pay(tool_context):
        while not is_stopped(tool_context.get_invocation_context()):
            await asyncio.sleep(0.001)
        await asyncio.sleep(0.05)

    payer = agent(call("pay"), name="payer", tools=[pay])
    chat = Chat(fan_out(payer, looper()), on_loop="stop", stop_reply=STOP)
    assert texts(chat.say()) == [STOP]
    assert [each.status for each in chat.report.tool_calls if each.tool == "pay"] == ["ok"]


def test_a_later_agents_callback_does_not_run_on_missing_results():
    def needs_result(callback_context):
        return callback_context.state["missing"]

    later = agent("later", before_agent_callback=needs_result)
    chat = Chat(sequence(looper(), later), budget=Budget(max_passes=1), stop_reply=STOP)
    assert texts(chat.say()) == [STOP]


def test_a_hand_written_loop_is_aborted_or_else_raises():
    chat = Chat(Forever(name="own", sub_agents=[agent("again")]), budget=Budget(max_passes=2))
    if ADK_VERSION >= (2, 17):
        assert chat.say()[-1].error_code == "INVOCATION_ABORTED"
    else:
        with pytest.raises(RuntimeError, match="a loop went on"):
            chat.say()
    assert (chat.report.outcome, chat.report.pass_count) == ("stopped", 2)


def test_a_turn_that_answers_on_its_last_pass_is_not_stopped():
    chat = Chat(agent(call("lookup"), "done", tools=[lookup]), budget=Budget(max_passes=2))
    assert texts(chat.say()) == ["done"]
    assert (chat.report.outcome, chat.report.checks) == ("answered", ())


@pytest.mark.parametrize(
    ("budget", "passes"),
    [
        # The outer pass uses 110 tokens, and the inner ones 110, 310 and 510.
        ({"max_tokens": 530}, 3),
        ({"max_tokens": 531}, 4),
        ({"max_cost_usd": 0.0002}, 3),  # $0.000055, 0.000055 and 0.000115
    ],
)
def test_spending_counts_the_pass_whose_agent_tool_is_still_running(budget, passes):
    chat = Chat(as_tool(looper()), budget=Budget(**budget))
    chat.say()
    assert (chat.report.outcome, chat.report.pass_count) == ("stopped", passes)
    assert verdicts(chat.report) == [(*budget, "budget", "stop")]


def test_a_dollar_budget_says_when_it_cannot_count_a_model(caplog):
    helper = agent(call("lookup"), "done", tools=[lookup])
    helper.model.model = "in-house-7b"
    Chat(helper, budget=Budget(max_cost_usd=1)).say()
    assert "cannot count in-house-7b" in caplog.text


@pytest.mark.parametrize("limit", [2, {"refund": 2}, {"*": 2, "lookup": 9}])
def test_a_call_beyond_its_tools_limit_is_not_made(limit):
    made = []

    def refund():
        made.append(1)

    steps = [call("lookup"), [call("refund")] * 3]
    chat = Chat(agent(*steps, tools=[refund, lookup]), budget=Budget(max_calls_per_tool=limit))
    chat.say()
    assert (len(made), chat.report.outcome) == (2, "stopped")
    assert sorted(each.status for each in chat.report.tool_calls) == ["blocked", "ok", "ok", "ok"]


class Idle(BaseAgent):
    async def _run_async_impl(self, ctx):
        await asyncio.sleep(0.01)
        yield Event(author=self.name)


async def wait():
    await hang()


@pytest.mark.parametrize(
    "build",
    [lambda: agent(hang), lambda: agent(call("wait"), tools=[wait]), lambda: loop(Idle(name="i"))],
    ids=["model", "tool", "no_model"],
)
def test_the_time_limit_cuts_off_whatever_is_running(build):
    chat = Chat(build(), budget=Budget(max_seconds=0.3), stop_reply=STOP)
    assert texts(asyncio.run(asyncio.wait_for(chat.ask(), 60))) == [STOP]
    assert (chat.report.outcome, verdicts(chat.report)) == (
        "stopped",
        [("max_seconds", "budget", "stop")],
    )


def test_a_models_own_timeout_is_not_taken_for_the_budgets():
    chat = Chat(agent(TimeoutError()), budget=Budget(max_seconds=600))
    with pytest.raises(TimeoutError):
        chat.say()
    assert chat.report.outcome == "failed"


def test_observing_a_loop_flags_it_and_lets_it_run():
    chat = Chat(agent(*[call("lookup")] * 5, "done", tools=[lookup]))
    assert texts(chat.say()) == ["done"]
    assert (chat.report.is_runaway, chat.report.checks) == (True, ())


@pytest.mark.parametrize(
    ("build", "passes"), [(looper, 3), (transfers, 6), (lambda: as_tool(looper()), 4)]
)
def test_stopping_a_loop(build, passes):
    chat = Chat(build(), on_loop="stop")
    chat.say()
    report = chat.report
    assert (report.outcome, report.pass_count, report.is_runaway) == ("stopped", passes, True)
    assert verdicts(report) == [("loop", "loop", "stop")]


@pytest.mark.parametrize(
    ("after", "outcome", "expected"),
    [("fine", "answered", ["nudge"]), (call("lookup"), "stopped", ["nudge", "stop"])],
)
def test_a_nudge_is_sent_once_and_never_stored(after, outcome, expected):
    helper = agent(*[call("lookup")] * 3, after, tools=[lookup])
    chat = Chat(helper, on_loop="nudge")
    chat.say()
    told = ["same call to `lookup`" in r.config.system_instruction for r in helper.model.requests]
    assert told == [False, False, False, True]
    assert (chat.report.outcome, [c.verdict for c in chat.report.checks]) == (outcome, expected)
    assert "same call" not in chat.session().model_dump_json()


def test_pagination_is_no_loop():
    pages = [call("lookup", key=str(page)) for page in range(6)]
    chat = Chat(agent(*pages, "done", tools=[lookup]), on_loop="stop")
    assert texts(chat.say()) == ["done"]


@pytest.mark.parametrize("source", ["argument", "settings"])
def test_polling_tools_are_spared(source, tmp_path):
    settings = {"polling_tools": ["lookup"]} if source == "argument" else {}
    if source == "settings":
        (tmp_path / "turnscope.toml").write_text('[loops]\npolling_tools = ["lookup"]')
    chat = Chat(agent(*[call("lookup")] * 5, "done", tools=[lookup]), on_loop="stop", **settings)
    assert texts(chat.say()) == ["done"]
    assert not chat.report.is_runaway


@pytest.mark.parametrize(
    ("variables", "passes"),
    [
        ({"MAX_PASSES": "2"}, 2),
        ({"MAX_PASSES": "off", "MAX_CALLS_PER_TOOL": "6"}, 7),
        ({"ON_LOOP": " Stop "}, 3),
        ({"MAX_PASSES": ""}, 5),
    ],
)
def test_the_environment_overrules_the_code(monkeypatch, variables, passes):
    for name, value in variables.items():
        monkeypatch.setenv(f"TURNSCOPE_{name}", value)
    chat = Chat(looper(), budget=Budget(max_passes=5))
    chat.say()
    assert chat.report.pass_count == passes


@pytest.mark.parametrize(
    ("name", "value"), [("MAX_PASSES", "2.5"), ("MAX_COST_USD", "$1"), ("ON_LOOP", "halt")]
)
def test_a_bad_variable_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"TURNSCOPE_{name}", value)
    with pytest.raises(TurnscopeError, match=f"TURNSCOPE_{name} is"):
        GuardedConnector()


@pytest.mark.parametrize(
    "limit",
    [
        {"max_passes": 0},
        {"max_passes": True},
        {"max_tokens": "9"},
        {"max_seconds": float("nan")},
        {"max_calls_per_tool": {"a": -1}},
    ],
)
def test_a_bad_limit_is_named(limit):
    with pytest.raises(TurnscopeError, match=next(iter(limit))):
        Budget(**limit)
