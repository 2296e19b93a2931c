"""Turns of many shapes and endings, for tests of what must hold in all of them."""

from contextlib import suppress

from google.adk.agents import LoopAgent, ParallelAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.models import LlmResponse
from google.adk.tools import FunctionTool
from google.adk.tools.agent_tool import AgentTool
from google.adk.workflow import START, Workflow
from google.genai import types

from tests.support.adk import Script, agent, answer_to, call, calls_in, lookup, sequence
from turnscope import Budget, GuardedBranch, JudgeCheck, PatternCheck


def remember(key: str, tool_context):
    tool_context.state[key] = True
    return {"error": "already known"}


def worker(name="helper", **settings):
    return agent(call("lookup"), "done", name=name, tools=[lookup], **settings)


def looper():
    return agent(call("lookup"), tools=[lookup])


# Each gives a root agent.
OBSERVED = {
    "tools": lambda: agent(
        [call("lookup"), call("remember", key="k")], "done", tools=[lookup, remember]
    ),
    "stream": lambda: worker(output_key="answer"),
    "transfer": lambda: agent(
        call("transfer_to_agent", agent_name="other"), sub_agents=[worker("other")]
    ),
    "agent_tool": lambda: agent(
        call("inner", request="x"), "ok", tools=[AgentTool(worker("inner"))]
    ),
    "parallel": lambda: sequence(worker("a"), worker("b"), kind=ParallelAgent),
    "loop": lambda: sequence(worker(), kind=LoopAgent, max_iterations=2),
    "workflow": lambda: Workflow(name="flow", edges=[(START, worker("a"), worker("b"))]),
    "confirmation": lambda: agent(
        call("lookup"), "done", tools=[FunctionTool(lookup, require_confirmation=True)]
    ),
    "callback_reply": lambda: agent(
        "never", before_model_callback=lambda **_: LlmResponse(content=types.ModelContent("hi"))
    ),
    "model_error": lambda: agent(call("lookup"), ConnectionError("down"), tools=[lookup]),
    "safety": lambda: agent(LlmResponse(error_code="SAFETY", finish_reason="SAFETY")),
    "limit": looper,
    "branches": lambda: sequence(
        sequence(
            GuardedBranch(worker("a", output_key="a")),
            GuardedBranch(agent(ConnectionError(), name="b", output_key="b")),
            kind=ParallelAgent,
            name="both",
        ),
        agent("summary"),
    ),
}
# Each gives a root agent and the connector's settings.
GUARDED = {
    "budget": lambda: (looper(), {"budget": Budget(max_calls_per_tool=1)}),
    "loop_stop": lambda: (looper(), {"on_loop": "nudge"}),
    "blocked": lambda: (worker(), {"input_checks": [PatternCheck("hello")]}),
    "judged": lambda: (
        agent("rude", "kind"),
        {
            "output_checks": [
                PatternCheck("rude", guidance="Be kind."),
                JudgeCheck(Script('{"verdict": "allow"}'), "Be kind."),
            ]
        },
    ),
}


def play(name, chat):
    """The scenario's events, through a confirmation if one is asked for."""
    mode = StreamingMode.SSE if name == "stream" else StreamingMode.NONE
    options = {"session": name, "run_config": RunConfig(max_llm_calls=6, streaming_mode=mode)}
    events = []
    with suppress(*([Exception] if name in ("model_error", "limit") else [])):
        events = chat.say(**options)
    for asked in calls_in(events, "adk_request_confirmation"):
        events += chat.say(answer_to(asked.id, asked.name, confirmed=True), **options)
    return events
