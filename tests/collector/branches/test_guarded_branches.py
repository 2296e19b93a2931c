"""Branches on the real Runner, in a ParallelAgent and in a Workflow's fan-out."""

import asyncio
import copy
from dataclasses import dataclass

import cloudpickle
import pytest
from google.adk.agents import BaseAgent, LlmAgent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.agents.invocation_context import LlmCallsLimitExceededError
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.apps import ResumabilityConfig
from google.adk.models import LlmResponse
from google.adk.tools import FunctionTool, exit_loop
from google.adk.workflow import START, JoinNode, Workflow
from google.genai import types

from tests.support.adk import Chat, Script, agent, answer_to, call, hang, lookup, texts
from turnscope import Budget, GuardedBranch, Upstream, quorum
from turnscope_core.errors import TurnscopeError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*EXPERIMENTAL")


def give_up(tool_context) -> dict:
    tool_context.actions.escalate = True
    return {}


def explode() -> dict:
    raise ConnectionError("the-secret")


async def stall() -> dict:
    await hang()


async def stall_stubbornly() -> dict:
    try:
        await asyncio.Event().wait()
    except asyncio.CancelledError:
        await asyncio.Event().wait()


def pay() -> dict:
    return {"paid": True}


def source(name, *steps, **options):
    tools = [give_up, explode, stall, stall_stubbornly, exit_loop]
    tools.append(FunctionTool(pay, require_confirmation=True))
    return LlmAgent(name=name, model=Script(*steps), tools=tools, **{"output_key": name} | options)


def parallel(branches, *after):
    fan_out = ParallelAgent(name="sources", sub_agents=branches)
    return SequentialAgent(name="research", sub_agents=[fan_out, *after])


def workflow(branches, *after):
    return Workflow(
        name="research", edges=[(START, tuple(branches), JoinNode(name="join"), *after)]
    )


both_shapes = pytest.mark.parametrize("shape", [parallel, workflow])


def writer(branches, **options):
    return LlmAgent(
        name="writer",
        model=Script("the answer"),
        instruction="From {quorum_sources}: {web}|{news}|{docs}.",
        output_key="answer",
        before_agent_callback=quorum(branches, **options),
    )


@dataclass
class Turn:
    events: list
    state: dict
    stored: list

    @property
    def reply(self):
        return texts(self.events)[-1]

    def branch(self, key):
        return self.state[key], self.state[f"status_{key}"], self.state[f"error_{key}"]


class Research(Chat):
    async def turn(self, message="the question", session="s", **config):
        async with asyncio.timeout(60):
            events = await self.ask(message, session=session, run_config=RunConfig(**config))
        ids = {"app_name": "shop", "user_id": "ada", "session_id": session}
        stored = await self.runner.session_service.get_session(**ids)
        return Turn(events, stored.state, stored.events)

    def run(self, *arguments, **config):
        return asyncio.run(self.turn(*arguments, **config))


def unobserved(root, **options):
    return Research(root, attach=False, **options)


def three(news, docs=None, **options):
    return [
        GuardedBranch(source("web", "from the web")),
        GuardedBranch(news, **options),
        GuardedBranch(docs or source("docs", "from the docs")),
    ]


@pytest.fixture(scope="module", autouse=True)
def warm_adk():
    """ADK's first turn imports for seconds, which would count against a branch's timeout."""
    for shape in (parallel, workflow):
        unobserved(shape([GuardedBranch(source("web", "found"))])).run()


@both_shapes
@pytest.mark.parametrize(
    ("step", "options", "status", "error"),
    [
        (ValueError("the-secret"), {}, "error", "ValueError"),
        (TimeoutError("the-secret"), {"timeout": 60}, "error", "TimeoutError"),
        (asyncio.CancelledError(), {}, "error", "CancelledError"),
        (["Let me look.", call("explode")], {}, "error", "ConnectionError"),
        (LlmResponse(error_code="SAFETY"), {}, "error", "SAFETY"),
        (" ", {}, "error", "NoResult"),
        (hang, {"timeout": 0.1}, "timeout", "TimeoutError"),
        (call("stall"), {"idle_timeout": 0.3, "timeout": 60}, "timeout", "IdleTimeoutError"),
        (call("give_up"), {}, "escalated", "Escalation"),
    ],
)
def test_the_answer_comes_from_the_other_two(shape, step, options, status, error, caplog):
    branches = three(source("news", step), **options)
    last = writer(branches)
    chat = Research(shape(branches, last))
    turn, report = chat.run(), chat.report

    assert turn.branch("news") == ("", status, error)
    assert turn.branch("web") == ("from the web", "ok", "")
    assert (turn.reply, turn.state["quorum_missing"]) == ("the answer", "news")
    instruction = last.model.requests[0].config.system_instruction
    assert "From web, docs: from the web||from the docs." in instruction
    asked = [call.id for event in turn.stored for call in event.get_function_calls()]
    assert asked == [each.id for event in turn.stored for each in event.get_function_responses()]
    assert "the-secret" not in repr(turn.stored) + repr(report)
    assert not [record for record in caplog.records if record.name.startswith("opentelemetry")]
    assert report.outcome == "answered"
    assert report.pass_count == 3 + len(branches[1].sub_agents[0].model.requests)
    assert sorted((each.branch, each.status) for each in report.branches) == [
        ("docs", "ok"),
        ("news", status),
        ("web", "ok"),
    ]


@both_shapes
def test_two_failures_fall_back_and_the_store_shows_both_kinds_of_turn(shape):
    news, docs = (
        source("news", "from the news", OSError()),
        source("docs", "from the docs", OSError()),
    )
    branches = three(news, docs, upstream=Upstream("wire"))
    last = writer(branches, fallback_reply="Only {sources} answered, not {missing}. {other}")
    chat = Research(shape(branches, last))
    assert chat.run().reply == "the answer"
    second = chat.run()

    assert second.reply == second.state["answer"] == "Only web answered, not news, docs. {other}"
    assert second.branch("news") == ("", "error", "OSError")
    assert len(last.model.requests) == 1

    def rows(columns, table):
        found = chat.rows(f"select {columns} from {table} order by started_at")
        return [tuple(row.values()) for row in found]

    assert rows("outcome, branch_count, failed_branches, is_degraded, is_incomplete", "turns") == [
        ("answered", 3, 0, False, False),
        ("answered", 3, 2, True, False),
    ]
    assert rows("agent, status, error_type", "branches where upstream = 'wire'") == [
        ("news", "ok", None),
        ("news", "error", "OSError"),
    ]
    assert rows("stage, verdict, reason", "checks") == [
        ("quorum", "allow", "3_of_3"),
        ("quorum", "respond", "1_of_3"),
    ]


@both_shapes
@pytest.mark.parametrize("guard", [{"budget": Budget(max_passes=4)}, {"on_loop": "stop"}])
def test_a_guard_stops_the_turn_through_its_branches(shape, guard):
    branches = [
        GuardedBranch(agent(call("lookup"), name=name, tools=[lookup], output_key=name))
        for name in ("web", "news", "docs")
    ]
    last = writer(branches)
    root = shape(branches, last)
    root = LoopAgent(name="loop", sub_agents=[root]) if shape is parallel else root
    chat = Research(root, stop_reply="Stopped.", **guard)
    assert texts(chat.run().events) == ["Stopped."]
    assert (chat.report.outcome, last.model.requests) == ("stopped", [])
    assert {branch.status for branch in chat.report.branches} == {"cancelled"}


def test_a_branch_that_did_not_run_this_turn_does_not_count():
    class FirstTurnOnly(BaseAgent):
        async def _run_async_impl(self, ctx):
            if "status_web" not in ctx.session.state:
                async for event in self.sub_agents[0].run_async(ctx):
                    yield event

    branches = three(source("news", "from the news"))
    router = FirstTurnOnly(name="router", sub_agents=[parallel(branches)])
    chat = unobserved(SequentialAgent(name="top", sub_agents=[router, writer(branches)]))
    assert chat.run().reply == "the answer"
    second = chat.run()
    assert "Answered: none. Unavailable: web, news, docs." in second.reply
    assert second.branch("web") == ("", "skipped", "")


@both_shapes
def test_streamed_chunks_keep_a_branch_from_idling_but_not_from_its_overall_timeout(shape):
    class Rambling(Script):
        async def generate_content_async(self, llm_request, stream=False):
            while True:
                await asyncio.sleep(0.02)
                yield LlmResponse(content=types.ModelContent("more "), partial=True)

    branch = GuardedBranch(
        LlmAgent(name="news", model=Rambling(), output_key="news"), idle_timeout=1, timeout=1.2
    )
    turn = unobserved(shape([branch])).run(streaming_mode=StreamingMode.SSE)
    assert turn.branch("news") == ("", "timeout", "TimeoutError")
    assert any(event.partial for event in turn.events)


def test_a_slow_reader_times_no_branch_out():
    async def main():
        state = {}
        async for event in unobserved(
            parallel([GuardedBranch(source("web", "found"), timeout=1)])
        ).stream():
            state |= event.actions.state_delta
            await asyncio.sleep(1.1 if event.content else 0)
        return state

    assert asyncio.run(main())["status_web"] == "ok"


def test_a_tool_that_ignores_its_cancellation_is_left_behind():
    branch = GuardedBranch(source("news", call("stall_stubbornly")), idle_timeout=0.3)
    assert unobserved(parallel([branch])).run().state["status_news"] == "timeout"


def test_a_propagated_escalation_cancels_the_siblings_and_ends_a_loop():
    branches = three(source("news", call("give_up")), source("docs", hang), on_escalate="propagate")
    turn = unobserved(LoopAgent(name="loop", sub_agents=[parallel(branches)])).run()
    assert (turn.state["status_news"], turn.state["status_docs"]) == ("escalated", "running")


def test_a_contained_escalation_does_not_end_a_loop():
    branch = GuardedBranch(source("news", call("give_up"), "second try"))
    turn = unobserved(
        LoopAgent(name="loop", sub_agents=[parallel([branch])], max_iterations=2)
    ).run()
    assert turn.branch("news") == ("second try", "ok", "")


@both_shapes
def test_a_loop_that_exits_inside_a_branch_is_a_success(shape):
    steps = [source("drafter", "a draft", output_key=None), source("critic", call("exit_loop"))]
    branch = GuardedBranch(LoopAgent(name="refine", sub_agents=steps), output_key="news")
    turn = unobserved(shape([branch])).run()
    assert turn.branch("news") == ("a draft", "ok", "")
    assert not any(event.actions.escalate for event in turn.events)


def test_adks_limit_on_the_turn_is_not_contained():
    loop = LoopAgent(name="loop", sub_agents=[parallel([GuardedBranch(source("web", "again"))])])
    with pytest.raises(LlmCallsLimitExceededError):
        unobserved(loop).run(max_llm_calls=3)


def test_a_workflow_hands_on_inputs_and_results_and_runs_functions():
    joined = []

    def rewrite(node_input):
        return "the rewritten question"

    async def look_up(node_input):
        return {"for": node_input}

    def broken(node_input):
        raise KeyError

    def collect(node_input):
        joined.append(node_input)

    model = Script(["Let me look.", call("pay")], "found")
    web = LlmAgent(name="web", model=model, tools=[pay])
    branches = (
        GuardedBranch(web, output_key="web"),
        GuardedBranch(look_up, output_key="rows"),
        GuardedBranch(broken, output_key="broken"),
    )
    edges = [(START, rewrite, branches, JoinNode(name="join"), collect)]
    turn = unobserved(Workflow(name="research", edges=edges)).run()
    rows = {"for": "the rewritten question"}
    assert joined == [{"web_branch": "found", "look_up_branch": rows, "broken_branch": ""}]
    assert (turn.branch("rows"), turn.branch("broken")) == (
        (rows, "ok", ""),
        ("", "error", "KeyError"),
    )
    assert web.model.requests[0].contents[-1].parts[0].text == "the rewritten question"


@both_shapes
def test_a_paused_branch_resumes_and_its_siblings_keep_their_results(shape):
    docs = source("docs", OSError(), "too late")
    branches = three(source("news", call("pay"), "bought"), docs)
    chat = unobserved(
        shape(branches, writer(branches)),
        app={"resumability_config": ResumabilityConfig(is_resumable=True)},
    )
    first = chat.run()
    assert first.state["status_news"] == "paused"
    assert "quorum_sources" not in first.state
    (request,) = (
        event.get_function_calls()[0] for event in first.events if event.long_running_tool_ids
    )
    second = chat.run(answer_to(request.id, request.name, confirmed=True))
    assert second.branch("news") == ("bought", "ok", "")
    assert (second.reply, second.state["quorum_sources"]) == ("the answer", "web, news")
    assert len(docs.model.requests) == 1


@both_shapes
def test_turns_share_the_cap_and_a_cancelled_turn_gives_its_place_back(shape):
    running, most = 0, 0

    async def counted(request):
        nonlocal running, most
        running += 1
        most = max(most, running)
        while most < 2:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.02)
        running -= 1
        return "found"

    upstream = Upstream("search", max_concurrency=2)
    sources = [source(name, hang, counted) for name in ("web", "news")]
    chat = unobserved(shape([GuardedBranch(each, upstream=upstream) for each in sources]))

    async def main():
        hung = asyncio.create_task(chat.turn(session="hung"))
        while not all(each.model.requests for each in sources):
            await asyncio.sleep(0.01)
        hung.cancel()
        return await asyncio.gather(*(chat.turn(session=str(number)) for number in range(3)))

    turns = asyncio.run(main())
    assert {turn.state[f"status_{key}"] for turn in turns for key in ("web", "news")} == {"ok"}
    assert most == 2


@both_shapes
def test_an_open_circuit_fails_fast_until_a_probe_succeeds(shape, caplog):
    upstream = Upstream("search", failure_threshold=2, reset_after_seconds=600)
    news = source("news", OSError(), OSError(), "back")
    chat = unobserved(shape([GuardedBranch(news, upstream=upstream)]))
    assert [chat.run().branch("news")[1:] for _ in range(3)] == [
        ("error", "OSError"),
        ("error", "OSError"),
        ("circuit_open", "CircuitOpenError"),
    ]
    assert len(news.model.requests) == 2
    assert "circuit of the upstream 'search' is open" in caplog.text
    upstream._gate.reset_after_seconds = 1e-9
    assert chat.run().branch("news") == ("back", "ok", "")
    assert not upstream.is_circuit_open


def test_time_in_the_queue_does_not_open_the_circuit():
    upstream = Upstream("search", max_concurrency=1, failure_threshold=1)
    chat = unobserved(
        parallel([GuardedBranch(source("web", "found"), upstream=upstream, timeout=0.05)])
    )
    asyncio.run(upstream._gate.enter(None))
    assert chat.run().branch("web") == ("", "timeout", "TimeoutError")
    assert not upstream.is_circuit_open


def test_one_output_key_for_two_branches_is_refused():
    def twins():
        return [GuardedBranch(source(name, "found"), output_key="same") for name in ("a", "b")]

    with pytest.raises(TurnscopeError, match="both write the output key 'same'"):
        parallel(twins())
    with pytest.raises(TurnscopeError, match="both write the output key 'same'"):
        unobserved(workflow(twins())).run()
    with pytest.raises(TurnscopeError, match="Two branches have the output key 'same'"):
        quorum(twins())


@pytest.mark.parametrize(
    ("build", "fault"),
    [
        (lambda: GuardedBranch(source("a", output_key=None)), "Give `output_key`"),
        (lambda: GuardedBranch("web"), "cannot run a str"),
        (lambda: GuardedBranch(source("a"), timeout=0), "`timeout` is 0"),
        (lambda: GuardedBranch(source("a"), on_escalate="ignore"), "contain or propagate"),
        (lambda: GuardedBranch(source("a"), upstream="search"), "must be an Upstream"),
        (lambda: parallel([GuardedBranch(pay, output_key="a")]), "only a Workflow can run"),
        (lambda: Upstream("search", max_concurrency=0), "`max_concurrency` is 0"),
        (lambda: quorum("web"), "needs a list"),
        (lambda: quorum(["web", "news"], minimum=3), "from 1 to 2"),
    ],
)
def test_a_bad_argument_is_named(build, fault):
    with pytest.raises(TurnscopeError, match=fault):
        build()


@both_shapes
@pytest.mark.parametrize(
    "copied", [copy.deepcopy, lambda root: cloudpickle.loads(cloudpickle.dumps(root))]
)
def test_a_copy_runs_and_its_branches_still_share_their_upstream(shape, copied):
    upstream = Upstream("search", max_concurrency=1, failure_threshold=1)
    names = ("web", "news", "docs")
    branches = [GuardedBranch(source(name, OSError()), upstream=upstream) for name in names]
    turn = unobserved(copied(shape(branches, writer(branches)))).run()
    assert sorted(turn.state[f"status_{key}"] for key in names) == [
        "circuit_open",
        "circuit_open",
        "error",
    ]
    assert not upstream.is_circuit_open
