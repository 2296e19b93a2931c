"""Every use of ADK and Google's client that would fail silently if they renamed something.

That covers private names, labels, class names, frame names and attributes that are read with a
default. `missing` checks each of them against the installed versions, when a connector or a guarded
branch is set up. No other module may rely on such a name.
"""

import inspect
import os
import re
import sys
import traceback
from collections.abc import AsyncGenerator, Callable, Collection, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache, partial
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.agents.context import Context
from google.adk.agents.invocation_context import InvocationContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.apps.base_events_summarizer import BaseEventsSummarizer
from google.adk.code_executors import BuiltInCodeExecutor
from google.adk.events.event import Event, NodeInfo
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.sessions import BaseSessionService
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.function_tool import FunctionTool
from google.adk.version import __version__ as installed_version
from google.adk.workflow import START, BaseNode, Workflow, node
from google.genai.types import Content
from pydantic import BaseModel

from turnscope_agent.faults import warn_once

NEWEST_TESTED = (2, 17)

Events = AsyncGenerator[Event, None]

# The methods that the recorder wraps.
MODEL_METHOD = "generate_content_async"
TOOL_METHOD, TOOL_CONTEXT = "run_async", "tool_context"
RUNNER_METHOD = "run_async"
CLIENT_METHOD = "_async_request_once"
CLIENT_REQUEST, CLIENT_STREAM = "request", "request_streamed"
CLIENT_ASYNC_REQUEST, CLIENT_ASYNC_STREAM = "async_request", "async_request_streamed"
_CLIENT_MODULE, _CLIENT = "google.genai._api_client", "BaseApiClient"

# Model classes go by name, since importing one would load its provider's library.
GEMINI, LITELLM, ANTHROPIC, CLAUDE = "Gemini", "LiteLlm", "AnthropicLlm", "Claude"
OPENAI = frozenset({"OpenAILlm", "OpenAIResponsesLlm"})
AZURE_OPENAI = "AzureOpenAIResponsesLlm"
_FALLBACK = "FallbackModel"

# The function calls that ADK makes up.
CONFIRMATION_CALL, CREDENTIAL_CALL = "adk_request_confirmation", "adk_request_credential"
STRUCTURED_ANSWER_CALL = "set_model_response"

# The callbacks that both a plugin and an LlmAgent may have.
CALL_CALLBACKS = (
    "before_model_callback",
    "after_model_callback",
    "on_model_error_callback",
    "before_tool_callback",
    "after_tool_callback",
    "on_tool_error_callback",
)
_RUN_CALLBACKS = (
    "on_user_message_callback",
    "before_run_callback",
    "after_run_callback",
    "on_run_error_callback",
    "before_agent_callback",
    "after_agent_callback",
    "on_agent_error_callback",
    "on_event_callback",
)

_AGENT_LABEL = "adk_agent_name"
_ABORTED = "INVOCATION_ABORTED"
_NODE_PAUSE = "NodeInterruptedError"
_STORING_FRAME, _SUMMARIZING_FRAME = "append_event", "maybe_summarize_events"
_REMOTE_MODULE = "google.adk.a2a.agent._remote_a2a_agent"
_REMOTE_RESPONSE, _REMOTE_FAILURE = "a2a:response", "A2A_TASK_FAILED"
_CACHE_WRITES_IN_USAGE = "cache_creation_input_tokens"
_CACHE_WRITES_IN_RESPONSE = "cache_creation_token_count"
_LITELLM_ARGUMENTS = "_additional_args"
_HOUR_SECONDS = 3600  # from this lifetime on, ADK asks Claude for the one-hour cache
_RUN_NUMBER = re.compile(r"@[^/]*")  # a node's path reads flow@1/step@7
_IN_PARALLEL_WORKER = re.compile(r"/([^/]+)/\1(/|$)")  # which names its runs after itself


def invocation_of(context: ReadonlyContext) -> InvocationContext:
    """Return the one context that all the callbacks of an agent's run share."""
    # The public getter makes a copy.
    return context._invocation_context


def run_token(context: InvocationContext) -> object:
    """An object that each `run_async` call makes anew, and all copies of its context share."""
    return context.agent_states


def runs_in_own_task(context: InvocationContext) -> bool:
    """True under a root LlmAgent or Workflow. Other roots run in the caller's task."""
    return getattr(context, "_event_queue", None) is not None


def is_ready_to_send(request: LlmRequest) -> bool:
    """Whether ADK itself is sending this request, and not a callback."""
    # ADK adds this billing label between the last callback and its own call of the model.
    return _AGENT_LABEL in (request.config.labels or ())


def is_abort_notice(event: Event) -> bool:
    return event.error_code == _ABORTED


def is_node_pause(error: BaseException) -> bool:
    """Whether this error means that a node inside a tool is waiting for the user."""
    return type(error).__name__ == _NODE_PAUSE


def came_from_session_store(error: BaseException) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_code.co_name == _STORING_FRAME for frame, _ in frames)


def is_in_summarizer() -> bool:
    """Whether the calling code is summarizing the history."""
    frames = traceback.walk_stack(inspect.currentframe())
    return any(frame.f_code.co_name == _SUMMARIZING_FRAME for frame, _ in frames)


def remote_state(event: LlmResponse) -> str:
    """Return the state of the A2A task that sent this event, or nothing if no task sent it."""
    task = (event.custom_metadata or {}).get(_REMOTE_RESPONSE)
    status = task.get("status") if isinstance(task, dict) else None
    state = str(status.get("state")) if isinstance(status, dict) else ""
    # The protocol's versions spell a state `failed` and `TASK_STATE_FAILED`.
    return state.lower().removeprefix("task_state_")


def remote_failure(event: LlmResponse) -> str | None:
    """Return an error code if this event shows that a remote A2A task failed or was rejected."""
    state = remote_state(event)
    if state == "rejected":
        return "A2A_TASK_REJECTED"
    has_failed = state == "failed" or event.error_code == _REMOTE_FAILURE
    return _REMOTE_FAILURE if has_failed else None


def runs_code_itself(agent: object) -> bool:
    """Whether ADK runs this agent's code. The built-in executor leaves that to the provider."""
    executor = agent.code_executor if isinstance(agent, LlmAgent) else None
    return executor is not None and not isinstance(executor, BuiltInCodeExecutor)


def node_names(path: str) -> list[str]:
    """The names along a node's path, the root Workflow's first."""
    return _RUN_NUMBER.sub("", path).split("/")


def is_in_parallel_worker(path: str) -> bool:
    return bool(_IN_PARALLEL_WORKER.search(_RUN_NUMBER.sub("", path)))


def nodes_under(parent: BaseNode) -> Iterator[BaseNode]:
    """The agents and nodes that `parent` runs directly, those inside its tools included."""
    graph = parent.graph if isinstance(parent, Workflow) else None
    candidates = (
        *(parent.sub_agents if isinstance(parent, BaseAgent) else ()),
        *(graph.nodes if graph else ()),
        *(getattr(tool, "agent", getattr(tool, "node", None)) for tool in tools_of(parent)),
        getattr(parent, "_node", None),  # what a parallel worker runs
    )
    return (each for each in candidates if isinstance(each, BaseNode))


def tools_of(parent: BaseNode) -> Collection[object]:
    return getattr(parent, "tools", ())


def function_of(tool: BaseTool) -> object:
    return getattr(tool, "func", None)


def speaks_to_user(tool: BaseTool) -> bool:
    """Whether an agent tool's reply is passed on, instead of going to its caller's model."""
    return bool(getattr(tool, "skip_summarization", False))


def has_callback(agent: object, name: str) -> bool:
    return bool(getattr(agent, name, None))


@lru_cache(maxsize=64)
def class_names(kind: type[BaseLlm]) -> frozenset[str]:
    return frozenset(base.__name__ for base in kind.__mro__)


def fallback_models(model: BaseLlm) -> list[BaseLlm | str]:
    return vars(model).get("models", []) if _FALLBACK in class_names(type(model)) else []


def cache_write_tokens(response: LlmResponse) -> int | None:
    """Return the input tokens that the request wrote to the provider's cache."""
    # Neither name is a declared field on every version.
    in_response = vars(response).get(_CACHE_WRITES_IN_RESPONSE)
    tokens: int | None = vars(response.usage_metadata).get(_CACHE_WRITES_IN_USAGE, in_response)
    return tokens


def model_settings(model: BaseLlm) -> dict[str, Any]:
    """A model's own fields. LiteLlm keeps its keyword arguments apart."""
    arguments = (model.__pydantic_private__ or {}).get(_LITELLM_ARGUMENTS)
    return vars(model) | arguments if arguments else vars(model)


def server_of(model: BaseLlm) -> str | None:
    """The address that a model was given in place of its provider's."""
    settings = model_settings(model)
    given = getattr(settings.get("client"), "base_url", None)
    given = given or settings.get("api_base") or settings.get("base_url")
    if not given and (model.model.startswith("openai/") or OPENAI & class_names(type(model))):
        given = os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE")
    return str(given) if given else None


def client_uses_vertex(model: BaseLlm) -> bool | None:
    """What a Gemini model's own client is set to. None leaves it to the environment."""
    settings = vars(model)
    if client := settings.get("client") or settings.get("api_client"):
        return bool(getattr(client, "vertexai", False))
    arguments = settings.get("client_kwargs") or {}
    stated: bool | None = arguments.get("enterprise", arguments.get("vertexai"))
    return stated


def requested_tiers(model: BaseLlm, request: LlmRequest | None) -> list[object]:
    """Each place where a service tier can be asked for. Older versions lack some."""
    holders = (vars(request), vars(request.config)) if request else ()
    return [each.get("service_tier") for each in (*holders, model_settings(model))]


def served_tier(usage: BaseModel) -> object:
    return vars(usage).get("service_tier")


def caches_for_an_hour(model: BaseLlm, request: LlmRequest) -> bool:
    """Whether Claude is asked to. ADK drops the part of the response that would say so."""
    if points := model_settings(model).get("cache_control_injection_points"):
        return all((point.get("control") or {}).get("ttl") == "1h" for point in points)
    config = request.cache_config
    return bool(config and config.ttl_seconds >= _HOUR_SECONDS and "claude" in model.model.lower())


def google_client() -> type | None:
    """The class that makes the HTTP requests of Google's client, once the app has loaded it."""
    return getattr(sys.modules.get(_CLIENT_MODULE), _CLIENT, None)


def url_of(http_request: object) -> str:
    return str(getattr(http_request, "url", ""))


def visible_text(content: Content | None) -> str:
    parts = (content.parts if content else None) or ()
    return "".join(part.text for part in parts if part.text and not part.thought)


class CustomAgent(BaseAgent):
    """An agent that is written under names of our own, in place of ADK's protected ones."""

    def run_as_agent(self, ctx: InvocationContext) -> Events:
        raise NotImplementedError

    def run_as_node(self, ctx: Context, node_input: Any) -> Events:
        raise NotImplementedError

    def agent_state_event(self, ctx: InvocationContext) -> Event:
        return self._create_agent_state_event(ctx)

    def _run_async_impl(self, ctx: InvocationContext) -> Events:
        return self.run_as_agent(ctx)

    def _run_impl(self, *, ctx: Context, node_input: Any) -> Events:
        return self.run_as_node(ctx, node_input)


class Ability(Enum):
    """Something that a guard or a branch cannot do without."""

    FOLLOW_TURNS = auto()
    COUNT_PASSES = auto()
    METER_SPENDING = auto()
    INTERCEPT_MODELS = auto()
    INTERCEPT_TOOLS = auto()
    FIND_BLOCKING_TOOLS = auto()
    END_TURNS = auto()
    FIND_AGENTS = auto()
    READ_MESSAGES = auto()
    READ_REPLIES = auto()
    RUN_BRANCHES = auto()


@dataclass(frozen=True)
class Requirement:
    name: str
    is_met: Callable[[], object]
    ability: Ability | None = None
    # What the observer misses without it.
    blind_spot: str | None = None


def missing(is_wanted: Callable[[Requirement], object]) -> list[Requirement]:
    """Of the wanted requirements, those that the installed versions do not meet."""
    return [each for each in _REQUIREMENTS if is_wanted(each) and not _is_met(each)]


def explain(unmet: Collection[Requirement]) -> str:
    names = " and ".join(each.name for each in unmet)
    return f"it relies on {names}, which google-adk {installed_version} lacks"


def advice() -> str:
    return f"Upgrade turnscope, or install google-adk {_newest_tested()}"


def warn_if_untested() -> None:
    if tuple(map(int, installed_version.split(".")[:2])) > NEWEST_TESTED:
        warn_once(
            f"turnscope was tested with google-adk up to {_newest_tested()}, and "
            f"{installed_version} is installed. It carries on; upgrade turnscope when you can."
        )


def _newest_tested() -> str:
    return ".".join(map(str, NEWEST_TESTED))


def _is_met(requirement: Requirement) -> bool:
    try:
        return bool(requirement.is_met())
    except Exception:
        return False


def _defines(module: str, path: str) -> bool:
    """Whether a module has this class, or `Class.member`. One that is not loaded stays so."""
    if module not in sys.modules:
        return _mentions(module, *path.split("."))
    name, _, member = path.partition(".")
    kind = getattr(sys.modules[module], name)
    members = (*dir(kind), *inspect.get_annotations(kind))
    return kind.__name__ == name and (not member or member in members)


def _mentions(module: str, *words: str) -> bool:
    spec: Any = find_spec(module)
    source = spec.loader.get_source(module)
    # A build without sources gives no reason to doubt.
    return source is None or all(re.search(rf"\b{word}\b", source) for word in words)


def _has_constant(text: str) -> bool:
    """Whether one of ADK's constants holds this text, in every module that has the constant."""
    # ADK moves its constants from version to version, so any module may hold this one.
    for needed_by_every_turn in ("google.adk.runners", "google.adk.flows.llm_flows.auto_flow"):
        import_module(needed_by_every_turn)
    constants = [
        (name.lstrip("_"), value)
        for module_name, module in list(sys.modules.items())
        if module_name.startswith("google.adk.")
        for name, value in list(vars(module).items())
        if type(value) is str and name.isupper()
    ]
    names = {name for name, value in constants if value == text}
    return bool(names) and all(value == text for name, value in constants if name in names)


def _keeps_invocation() -> bool:
    given: Any = object()
    return invocation_of(ReadonlyContext(given)) is given


def _announces_aborts() -> bool:
    runner = import_module("google.adk.runners").Runner
    can_abort = "abort_signal" in inspect.signature(runner.run_async).parameters
    return not can_abort or _has_constant(_ABORTED)


def _shows_remote_tasks() -> bool:
    # Importing this module, or its package, needs the A2A library, which few apps have.
    file = Path(inspect.getfile(BaseAgent)).parents[1] / "a2a/agent/_remote_a2a_agent.py"
    source = SourceFileLoader(_REMOTE_MODULE, str(file)).get_source(_REMOTE_MODULE) or ""
    spellings = (r"PREFIX = [\"']a2a:[\"']", r"PREFIX \+ [\"']response[\"']")
    return all(re.search(each, source) for each in spellings)


def _numbers_node_runs() -> bool:
    example = NodeInfo(path="flow@1/step@7")
    return (example.name, example.run_id) == ("step", "7")


def _names_structured_answers() -> bool:
    class Answer(BaseModel):
        text: str

    tool = import_module("google.adk.tools.set_model_response_tool").SetModelResponseTool(Answer)
    return bool(tool.name == STRUCTURED_ANSWER_CALL)


def _reports_cache_writes() -> bool:
    return _CACHE_WRITES_IN_RESPONSE in LlmResponse.model_fields or (
        # Where the response has no such field, the model classes add one to its usage.
        not any("cache_creation" in name for name in LlmResponse.model_fields)
        and _mentions("google.adk.models.lite_llm", _CACHE_WRITES_IN_USAGE)
    )


def _shows_inner_node(build: Callable[[LlmAgent], BaseNode]) -> bool:
    return any(each.name == "inner" for each in nodes_under(build(LlmAgent(name="inner"))))


def _with_agent_tool(inner: LlmAgent) -> LlmAgent:
    return LlmAgent(name="outer", tools=[AgentTool(inner)])


def _with_node_tool(inner: LlmAgent) -> LlmAgent:
    settings: dict[str, Any] = {"name": "inner", "description": "A tool.", "input_schema": NodeInfo}
    flow: Any = Workflow(edges=[(START, inner)], **settings)
    return LlmAgent(name="outer", tools=[flow])


def _as_parallel_worker(inner: LlmAgent) -> BaseNode:
    return node(inner, parallel_worker=True)


def _member(
    owner: type, name: str, ability: Ability | None = None, blind_spot: str | None = None
) -> Requirement:
    def is_met() -> bool:
        return name in getattr(owner, "model_fields", ()) or hasattr(owner, name)

    return Requirement(f"`{owner.__name__}.{name}`", is_met, ability, blind_spot)


def _class(module: str, path: str, blind_spot: str, ability: Ability | None = None) -> Requirement:
    return Requirement(f"`{path}`", partial(_defines, module, path), ability, blind_spot)


def _constant(
    kind: str, text: str, ability: Ability | None = None, blind_spot: str | None = None
) -> Requirement:
    return Requirement(f"the {kind} `{text}`", partial(_has_constant, text), ability, blind_spot)


_NOTHING_RECORDED = "every turn, and record nothing"
_NO_PROVIDER = "the provider of such models, and price them by their name alone"
_NO_RETRIES = "the retries of Google's client, and `provider_latency_ms`"
_NO_SPENDING = "what tools, callbacks and the summarizer spend that way"
_NOT_TERMINAL = "that a pass which ends on that call is terminal"

_REQUIREMENTS = (
    Requirement(
        "`ReadonlyContext._invocation_context`",
        _keeps_invocation,
        Ability.FOLLOW_TURNS,
        _NOTHING_RECORDED,
    ),
    _member(InvocationContext, "agent_states", Ability.FOLLOW_TURNS, _NOTHING_RECORDED),
    *(
        _member(BasePlugin, name, Ability.FOLLOW_TURNS, _NOTHING_RECORDED)
        for name in (*_RUN_CALLBACKS, *CALL_CALLBACKS)
    ),
    _member(
        BaseLlm,
        MODEL_METHOD,
        Ability.INTERCEPT_MODELS,
        "retries, providers, `callback_ms` and the true latency of models",
    ),
    _constant("request label", _AGENT_LABEL, Ability.INTERCEPT_MODELS, "`callback_ms`"),
    Requirement(
        f"`BaseTool.{TOOL_METHOD}({TOOL_CONTEXT})`",
        lambda: TOOL_CONTEXT in inspect.signature(getattr(BaseTool, TOOL_METHOD)).parameters,
        Ability.INTERCEPT_TOOLS,
        "how long tools run, and take an agent tool's run for a turn of its own",
    ),
    Requirement(
        "`FunctionTool.func`",
        lambda: function_of(FunctionTool(advice)) is advice,
        Ability.FIND_BLOCKING_TOOLS,
    ),
    Requirement(
        "`InvocationContext._event_queue`",
        lambda: "_event_queue" in InvocationContext.__private_attributes__,
        Ability.END_TURNS,
        "the true end of some cancelled turns",
    ),
    Requirement(
        "node paths such as `flow@1/step@7`",
        _numbers_node_runs,
        Ability.END_TURNS,
        "whether a caller that left a Workflow early had its answer",
    ),
    *(
        Requirement(name, partial(_shows_inner_node, build), Ability.FIND_AGENTS)
        for name, build in (
            ("`AgentTool.agent`", _with_agent_tool),
            ("`NodeTool.node`", _with_node_tool),
            ("a parallel worker's `_node`", _as_parallel_worker),
        )
    ),
    _constant("function call", CONFIRMATION_CALL, Ability.READ_MESSAGES),
    _constant("function call", CREDENTIAL_CALL, Ability.READ_MESSAGES),
    Requirement(
        f"the function call `{STRUCTURED_ANSWER_CALL}`",
        _names_structured_answers,
        Ability.READ_REPLIES,
        _NOT_TERMINAL,
    ),
    Requirement(
        "the function call `finish_task`",
        partial(_mentions, "google.adk.agents.llm.task._finish_task_tool", "finish_task"),
        blind_spot=_NOT_TERMINAL,
    ),
    Requirement(
        "`AgentTool.skip_summarization`",
        lambda: speaks_to_user(AgentTool(LlmAgent(name="inner"), skip_summarization=True)),
        Ability.READ_REPLIES,
    ),
    *(
        _member(BaseAgent, name, Ability.RUN_BRANCHES)
        for name in ("_run_async_impl", "_run_impl", "_create_agent_state_event", "parent_agent")
    ),
    *(_member(LlmAgent, name, blind_spot="the time in that callback") for name in CALL_CALLBACKS),
    _member(BaseSessionService, _STORING_FRAME, blind_spot="some failures of the session store"),
    Requirement(
        f"the error code `{_ABORTED}`",
        _announces_aborts,
        blind_spot="the moment at which a turn is cancelled",
    ),
    _class("google.adk.workflow._errors", _NODE_PAUSE, "that a node in a tool has paused"),
    _class("google.adk.models.google_llm", GEMINI, _NO_PROVIDER),
    _class("google.adk.models.lite_llm", LITELLM, _NO_PROVIDER),
    _class("google.adk.models.anthropic_llm", ANTHROPIC, _NO_PROVIDER),
    _class("google.adk.models.anthropic_llm", CLAUDE, _NO_PROVIDER),
    Requirement(
        f"`{LITELLM}.{_LITELLM_ARGUMENTS}`",
        partial(_mentions, "google.adk.models.lite_llm", _LITELLM_ARGUMENTS),
        blind_spot="the server and the service tier of LiteLLM's models, which affect their price",
    ),
    _class("google.adk.models._fallback_model", f"{_FALLBACK}.models", "switches to a fallback"),
    Requirement(
        f"`{_CACHE_WRITES_IN_RESPONSE}` or `{_CACHE_WRITES_IN_USAGE}`",
        _reports_cache_writes,
        blind_spot="cache writes, and price them as ordinary input",
    ),
    _class(_CLIENT_MODULE, f"{_CLIENT}.{CLIENT_METHOD}", _NO_RETRIES),
    _class(_CLIENT_MODULE, "HttpRequest.url", _NO_RETRIES),
    *(
        _class(_CLIENT_MODULE, f"{_CLIENT}.{name}", _NO_SPENDING, Ability.METER_SPENDING)
        for name in (CLIENT_REQUEST, CLIENT_STREAM, CLIENT_ASYNC_REQUEST, CLIENT_ASYNC_STREAM)
    ),
    _member(BaseLlm, MODEL_METHOD, Ability.METER_SPENDING, _NO_SPENDING),
    _class("google.adk.runners", f"Runner.{RUNNER_METHOD}", _NO_SPENDING, Ability.METER_SPENDING),
    _member(BaseEventsSummarizer, _SUMMARIZING_FRAME, blind_spot="which charges are for summaries"),
    Requirement(
        f"the metadata key `{_REMOTE_RESPONSE}`",
        _shows_remote_tasks,
        blind_spot="that a remote agent's task failed or was rejected",
    ),
)
