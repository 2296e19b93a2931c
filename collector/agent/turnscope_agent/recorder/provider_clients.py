"""Reads the responses of other providers' clients, before ADK drops what they say of the price.

Only there do the tier that served a request, its audio, its cache's lifetime and its cost show.
"""

from collections.abc import AsyncIterator
from typing import Any

from turnscope_agent import adk
from turnscope_agent.faults import contained
from turnscope_agent.recorder.spending import counted_call
from turnscope_agent.recorder.wrappers import wrap
from turnscope_core.prices.responses import billing_details


def watch_provider_clients() -> None:
    for client in adk.provider_clients():
        wrap(client, adk.PROVIDER_PARSE, _wrap_parse)
    if litellm := adk.litellm_client():
        wrap(litellm, adk.LITELLM_REQUEST, _wrap_litellm)


def _wrap_parse(original: Any) -> Any:
    def parse(*args: Any, **kwargs: Any) -> Any:
        _read(kwargs.get("data"))
        return original(*args, **kwargs)

    return parse


def _wrap_litellm(original: Any) -> Any:
    async def acompletion(*args: Any, **kwargs: Any) -> Any:
        response = await original(*args, **kwargs)
        if counted_call.get() and kwargs.get("stream"):
            return _Stream(response)
        _read(response)
        return response

    return acompletion


class _Stream:
    """LiteLLM's stream, with each chunk read as it passes."""

    def __init__(self, chunks: Any) -> None:
        self._chunks = chunks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._chunks, name)

    async def __aiter__(self) -> AsyncIterator[Any]:
        async for chunk in self._chunks:
            _read(chunk)
            yield chunk


@contained
def _read(response: object) -> None:
    if (call := counted_call.get()) is None:
        return
    if isinstance(response, dict):  # an event of a stream may hold the response
        response = response.get("message") or response.get("response") or response
    call.charge.add_details(billing_details(response))
