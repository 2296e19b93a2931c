"""ADK apps that loop, each with the verdict that stops it, and apps that only seem to."""

import asyncio
from datetime import UTC, datetime
from itertools import count
from uuid import uuid4

from google.adk.agents import BaseAgent, LoopAgent
from google.adk.code_executors import BaseCodeExecutor
from google.adk.code_executors.code_execution_utils import CodeExecutionResult
from google.adk.events import Event, EventActions
from google.adk.plugins import ReflectAndRetryToolPlugin
from google.adk.tools.agent_tool import AgentTool
from google.adk.workflow import START, Workflow, node

from tests.support.adk import Chat, agent, call, sequence

MANY = 25


def tool(name, result_of):
    """A tool whose result is a function of how often it was called, and of its argument."""
    calls = count(1)

    def run(text: str = ""):
        return result_of(next(calls), text)

    run.__name__ = run.__doc__ = name
    return run


def same_call(name, result_of):
    return agent(*[call(name, text="a")] * MANY, "done", tools=[tool(name, result_of)])


def new_calls(name, result_of):
    calls = [call(name, text=f"wording {n}") for n in range(MANY)]
    return agent(*calls, "done", tools=[tool(name, result_of)])


def edits(failures):
    check = tool("run_tests", lambda n, _: "Error: 1 test failed" if n <= failures else "passed")
    steps = [s for n in range(failures) for s in (call("run_tests"), call("edit", text=str(n)))]
    return agent(*steps, call("run_tests"), "done", tools=[check, tool("edit", lambda *_: "saved")])


def thinking_between_failures():
    """As in airline support, where a scratch pad has new arguments each time and no result."""
    book = tool("book_reservation", lambda *_: "Error: payment amount does not add up")
    steps = [s for n in range(MANY) for s in (call(book.__name__), call("think", text=str(n)))]
    return agent(*steps[:MANY], "done", tools=[book, tool("think", lambda *_: "")])


def raises(*_):
    raise ConnectionError("the line is busy")


def in_a_loop(*agents):
    return sequence(*agents, kind=LoopAgent, max_iterations=MANY)


class Executor(BaseCodeExecutor):
    def execute_code(self, invocation_context, code_execution_input):
        return CodeExecutionResult(stdout=f"{datetime.now(UTC)} no rows yet\n")


class NextItem(BaseAgent):
    async def _run_async_impl(self, ctx):
        step = EventActions(state_delta={"item": ctx.session.state.get("item", 0) + 1})
        yield Event(author=self.name, actions=step)


def reader(result="Write plainly.", *, times=1):
    """Reads the same file first, and then gives the same reply."""

    async def step(request):
        await asyncio.sleep(0)
        parts = [part for content in request.contents for part in content.parts]
        reads = sum(bool(part.function_response) for part in parts)
        return call("read_file", text="STYLE.md") if reads < times else "ok"

    return agent(step, name="reader", tools=[tool("read_file", lambda *_: result)])


def delegating(*steps, to):
    return agent(*steps, "done", tools=[AgentTool(to)])


def parts():
    return [call("reader", request=f"part {n}") for n in range(7)]


def workers(at_a_time):
    def items():
        return [f"part {n}" for n in range(7)]

    each = node(reader(), parallel_worker=True, max_parallel_workers=at_a_time)
    return Workflow(name="flow", edges=[(START, items, each)])


class Gather(BaseAgent):
    async def _run_async_impl(self, ctx):
        async def run(number):
            own = ctx.model_copy(update={"branch": f"copy{number}"})
            async for event in self.sub_agents[0].run_async(own):
                await ctx.session_service.append_event(ctx.session, event)

        await asyncio.gather(*map(run, range(7)))
        yield Event(author=self.name)


LOOPS = {
    "request ids": (
        lambda: same_call(
            "get_job", lambda n, _: {"state": "queued", "requestId": n, "took_ms": n}
        ),
        ("repeat", 3, "same call 3 times; results differ only in requestId and took_ms"),
    ),
    "timestamps in text": (
        lambda: same_call("tail", lambda *_: f"{datetime.now(UTC).isoformat()} waiting"),
        ("repeat", 3, "same call 3 times; results differ only in a timestamp"),
    ),
    "a failure as text": (
        lambda: same_call("refund", lambda n, _: f"Error: declined (attempt {n})"),
        ("failure", 3, "same call failed 3 times; errors differ only in a counter"),
    ),
    "an MCP error": (
        lambda: same_call(
            "crm", lambda *_: {"content": [{"type": "text", "text": "expired"}], "isError": True}
        ),
        ("failure", 3, "same call failed 3 times; same error each time"),
    ),
    "the retry plugin": (
        lambda: same_call("book", raises),
        ("failure", 3, "same call failed 3 times; same error each time"),
    ),
    "a write with fresh ids": (
        lambda: same_call("send_note", lambda *_: {"ok": True, "message_id": str(uuid4())}),
        ("repeat", 3, "same call 3 times; results differ only in message_id"),
    ),
    "the same error": (
        lambda: new_calls("shell", lambda n, text: {"error": f"{text} refused", "request_id": n}),
        ("failure", 8, "new arguments got the same error 8 times"),
    ),
    "a reworded search": (
        lambda: new_calls("search", lambda _, text: {"query": text, "results": []}),
        ("empty", 8, "new arguments got the same empty result 8 times"),
    ),
    "a check that never passes": (
        lambda: edits(MANY),
        ("failure", 11, "same call failed 6 times; same error each time"),
    ),
    "failures between thoughts": (
        thinking_between_failures,
        ("failure", 11, "same call failed 6 times; same error each time"),
    ),
    "replies": (
        lambda: in_a_loop(agent("A draft.", name="writer"), agent("Again.", name="critic")),
        ("reply", 6, "same reply 3 times, word for word"),
    ),
    "one agent's replies": (
        lambda: in_a_loop(agent("A draft.")),
        ("reply", 5, "same reply 5 times, word for word"),
    ),
    "code": (
        lambda: agent(*["```python\nprint(rows())\n```"] * MANY, "done", code_executor=Executor()),
        ("repeat", 3, "same call 3 times; results differ only in a timestamp"),
    ),
    "the same delegation": (
        lambda: delegating(*[call("reader", request="all")] * MANY, to=reader()),
        ("repeat", 9, "same call 3 times; same result each time"),
    ),
    "a copy that repeats": (
        lambda: delegating(parts()[0], to=reader(times=MANY)),
        ("repeat", 4, "same call 3 times; same result each time"),
    ),
}
LOOK_ALIKES = {
    "copies side by side": lambda: delegating(parts(), to=reader()),
    "copies in turn whose first call fails": lambda: delegating(*parts(), to=reader("Error: no")),
    "parallel workers": lambda: workers(None),
    "one worker for many items": lambda: workers(1),
    "copies under a custom agent": lambda: Gather(name="all", sub_agents=[reader()]),
    "a check that passes after edits": lambda: edits(5),
    "pages of ids": lambda: same_call("list_users", lambda *_: {"ids": [str(uuid4())]}),
    "a rising percentage": lambda: same_call("get_job", lambda n, _: {"pct": n, "took_ms": n}),
    "a queue": lambda: same_call("pop_job", lambda *_: {"ok": True, "job_id": str(uuid4())}),
    "a batch of writes": lambda: new_calls("save_row", lambda *_: {}),
    "look-ups with gaps": lambda: new_calls(
        "find", lambda n, _: {"name": n} if n % 10 == 1 else {"error": "absent"}
    ),
    "a draft that changes": lambda: in_a_loop(
        agent(*(f"Draft {n}." for n in range(MANY)), name="writer"), agent("Again.", name="critic")
    ),
    "one verdict on many items": lambda: in_a_loop(
        NextItem(name="next"), agent("spam", instruction="Sort {item}.", include_contents="none")
    ),
}


SHAPES = {name: build for name, (build, _) in LOOPS.items()} | LOOK_ALIKES


def play(name, **settings):
    """Run one shape in a session of its name."""
    plugins = [ReflectAndRetryToolPlugin(max_retries=MANY)] if "plugin" in name else []
    chat = Chat(SHAPES[name](), plugins=plugins, **settings)
    chat.say(session=name)
    return chat
