"""Lets the recorder stand around one model request or one tool call.

Plugin callbacks cannot tell a slow hook from a slow model, do not say whether the model was called
at all, and on some versions miss a cancellation. So the two public methods that do the work are
wrapped, once for each class, as OpenTelemetry's instrumentors do it. A request that belongs to no
pass is metered if a turn made it, and else passes through. No agent, model or tool object changes.
"""

import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from functools import partial, wraps
from typing import Any, Protocol

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext

from turnscope_agent import adk
from turnscope_agent.recorder.spending import (
    Meter,
    already_counted,
    counted_call,
    open_meter,
)

Responses = AsyncGenerator[LlmResponse, None]
Generate = Callable[[LlmRequest], Responses]
RunTool = Callable[[], Awaitable[Any]]
AroundModel = Callable[[LlmRequest, Generate], Responses]
AroundTool = Callable[[RunTool], Awaitable[Any]]

_when_defined: Any = BaseLlm.__pydantic_init_subclass__


class ModelWatcher(Protocol):
    def intercept(self, model: BaseLlm, request: LlmRequest, generate: Generate) -> Responses: ...


class ToolWatcher(Protocol):
    @property
    def context(self) -> Callable[[], ToolContext | None]: ...

    async def intercept(self, run: RunTool) -> Any: ...


# By id, since a request cannot be hashed. Its watcher keeps it alive while it is listed.
watched_requests: dict[int, ModelWatcher] = {}
# By the id of a tool's context, which its watcher refers to weakly.
watched_tools: dict[int, ToolWatcher] = {}


def wrap_model_class(kind: type[BaseLlm]) -> None:
    wrap(kind, adk.MODEL_METHOD, _model_wrapper)


def wrap_every_model_class() -> None:
    """Wrap those that are loaded, and those that a tool or the summarizer loads later."""
    # Setting it again would empty the interpreter's caches for every model class.
    if vars(BaseLlm).get("__pydantic_init_subclass__") is not _wrap_when_defined:
        BaseLlm.__pydantic_init_subclass__ = _wrap_when_defined  # type: ignore[assignment]
    kinds = BaseLlm.__subclasses__()
    while kinds:
        wrap_model_class(kind := kinds.pop())
        kinds += kind.__subclasses__()


@classmethod  # type: ignore[misc]
def _wrap_when_defined(kind: type[BaseLlm], **settings: Any) -> None:
    _when_defined.__func__(kind, **settings)
    wrap_model_class(kind)


def wrap_tool_class(kind: type[BaseTool]) -> None:
    wrap(kind, adk.TOOL_METHOD, _tool_wrapper)


def wrap_google_client() -> None:
    """Wrap the request method of Google's client, whose retries ADK does not see."""
    if client := adk.google_client():
        wrap(client, adk.CLIENT_METHOD, _client_wrapper)


def wrap(kind: type, name: str, wrapper: Callable[[Any], Any]) -> None:
    if getattr(getattr(kind, name, None), "_turnscope", None) is True:
        return
    owner = next((base for base in kind.__mro__ if name in vars(base)), None)
    if owner and hasattr(original := vars(owner)[name], "__get__"):
        wrapped: Any = wraps(original)(wrapper(original))
        wrapped._turnscope = True
        setattr(owner, name, wrapped)


# cloudpickle copies a class from __main__ with its wrapper and the globals that this names. So a
# wrapper names only a function, which is pickled by reference.
def _model_wrapper(original: Any) -> Any:
    def generate_content_async(self: BaseLlm, *args: Any, **kwargs: Any) -> Any:
        return _generate(self, original.__get__(self, type(self)), args, kwargs)

    return generate_content_async


def _tool_wrapper(original: Any) -> Any:
    async def run_async(self: BaseTool, *args: Any, **kwargs: Any) -> Any:
        return await _run_tool(original.__get__(self, type(self)), args, kwargs)

    return run_async


def _generate(model: BaseLlm, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if args and (watcher := watched_requests.get(id(args[0]))):
        return watcher.intercept(model, args[0], lambda sent: method(sent, *args[1:], **kwargs))
    request = (
        args[0] if args else next((x for x in kwargs.values() if isinstance(x, LlmRequest)), None)
    )
    if counted_call.get() is None and (meter := open_meter()):
        meter.address(model, request)
        return _metered(meter, method(*args, **kwargs))
    return method(*args, **kwargs)


async def _metered(meter: Meter, responses: Responses) -> Responses:
    try:
        async with aclosing(responses):
            while True:
                with already_counted(meter.charge):
                    response = await anext(responses, None)
                if response is None:
                    return
                meter.read(response)
                yield response
    finally:
        meter.finish()


def _run_tool(method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    context = kwargs.get(adk.TOOL_CONTEXT)
    # Popped, so that a tool that calls its base class or another tool is watched once.
    if (watcher := watched_tools.pop(id(context), None)) and watcher.context() is context:
        return watcher.intercept(partial(method, *args, **kwargs))
    return method(*args, **kwargs)


def _client_wrapper(original: Any) -> Any:
    async def request_once(self: Any, *args: Any, **kwargs: Any) -> Any:
        call, start = counted_call.get(), time.time_ns()
        try:
            return await original(self, *args, **kwargs)
        finally:
            # Making a context cache is no attempt at the answer.
            url = adk.url_of(args[0]) if args else ""
            if call and "generatecontent" in url.lower():
                call.requests.append((start, time.time_ns()))

    return request_once
