"""One model call and the tools that it asked for, from the first callback to its span."""

import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from opentelemetry.trace import get_current_span

from turnscope_agent.adk import is_ready_to_send, visible_text
from turnscope_agent.faults import contained
from turnscope_agent.recorder.charges import Charge, provider_of, status_of
from turnscope_agent.recorder.timing import Stretch, covered_ms
from turnscope_agent.recorder.wrappers import (
    Generate,
    Responses,
    client_requests,
    watched_requests,
)
from turnscope_core.vocabulary import FINAL_ANSWER_TOOLS

if TYPE_CHECKING:
    from turnscope_agent.recorder.tool_calls import ToolCall
    from turnscope_agent.recorder.turn import Turn


@dataclass(slots=True)
class Attempt:
    """One call of the model object. Its client and a FallbackModel may try several times."""

    charge: Charge
    answerer: BaseLlm | None
    history_length: int
    status: str = "cancelled"  # until a whole response or an error is seen
    error_type: str | None = None
    requested_tools: int = 0
    first_chunk_ns: int | None = None
    waiting_since: int | None = None
    waits: list[Stretch] = field(default_factory=list)
    requests: list[Stretch] = field(default_factory=list)
    delegates: int = 0

    @property
    def provider_time(self) -> list[Stretch]:
        """The requests, and for a stream the waits for its chunks after the headers came."""
        if self.first_chunk_ns is None:
            return self.requests
        opened = self.requests[-1][1]
        return self.requests + [(max(start, opened), end) for start, end in self.waits]


class Pass:
    """It begins as a candidate: a callback may still reply in the model's place."""

    def __init__(self, turn: "Turn", lane: int, agent: str, branch: str | None) -> None:
        self.turn, self.lane, self.agent, self.branch = turn, lane, agent, branch
        self.span_id = turn.new_span_id()
        self.host_span_id = get_current_span().get_span_context().span_id
        self.index, self.started_ns = turn.next_pass()
        self.ended_ns = self.started_ns
        self.attempts: list[Attempt] = []
        self.tool_calls: list[ToolCall] = []
        self.columns: dict[str, Any] = {}
        # A guard that stands between ADK and the attempts.
        self.guard: Callable[[LlmRequest, Generate], Responses] | None = None
        self.is_open = True
        self._requests: list[LlmRequest] = []
        self.is_intercepted = False
        self._callbacks: list[Stretch] = []
        self._callbacks_since: int | None = None

    def watch(self, request: LlmRequest) -> None:
        self._requests.append(request)
        watched_requests[id(request)] = self

    def intercept(self, model: BaseLlm, request: LlmRequest, generate: Generate) -> Responses:
        if self.attempts and (attempt := self.attempts[-1]).waiting_since is not None:
            # The model called its base class, or handed the request to another model.
            if model is not attempt.answerer:
                attempt.answerer = model
                attempt.delegates += 1
                attempt.charge.provider, attempt.charge.model = provider_of(model), model.model
            return generate(request)
        self.callbacks_end()
        if self.is_intercepted or not is_ready_to_send(request):
            # A callback sends the request itself, as to a backup model.
            return self._attempt(model, generate, request)
        self.is_intercepted = True
        return self._call(model, request, generate)

    def callbacks_begin(self) -> None:
        self._callbacks_since = self._callbacks_since or time.time_ns()

    def callbacks_end(self) -> None:
        if self._callbacks_since:
            self.add_callback_time(self._callbacks_since)
            self._callbacks_since = None

    def add_callback_time(self, since: int) -> None:
        self.ended_ns = time.time_ns()
        self._callbacks.append((since, self.ended_ns))

    def saw_result(self, result: LlmResponse | Exception) -> None:
        """From the callbacks. All that is known of a model whose method could not be wrapped."""
        if not self._requests:
            return
        self._callbacks_since = None
        if not self.attempts:
            self._begin(None, self._requests[0], self.started_ns)
        if attempt := self.attempts[-1] if self.attempts else None:
            attempt.waiting_since = attempt.waiting_since or time.time_ns()
            if isinstance(result, Exception):
                self._failed(attempt, result)
            elif attempt.status != "error":
                self._responded(attempt, result)

    @contained
    def close(self) -> None:
        if not self.is_open:
            return
        self.is_open = False
        self.turn.pass_closed(self)
        while self._requests:
            watched_requests.pop(id(self._requests.pop()), None)
        for call in self.tool_calls:
            if not call.status:
                call.end("cancelled")
        if self.attempts:
            self.callbacks_end()
            self._stop_waiting(self.attempts[-1])
            self._write()

    async def _call(self, model: BaseLlm, request: LlmRequest, generate: Generate) -> Responses:
        """ADK runs a response's tools before it asks for the next, so this spans the pass."""
        attempt = partial(self._attempt, model, generate)
        responses = self.guard(request, attempt) if self.guard else attempt(request)
        has_failed = False
        try:
            async with aclosing(responses):
                async for response in responses:
                    yield response
                    self.callbacks_end()
        except Exception:
            has_failed = True  # an error callback may still reply, and ask for tools
            raise
        finally:
            if not has_failed:
                self.close()

    async def _attempt(self, model: BaseLlm, generate: Generate, request: LlmRequest) -> Responses:
        attempt = self._begin(model, request, time.time_ns())
        async with aclosing(generate(request)) as responses:
            while True:
                outer_requests = client_requests.get()
                if attempt:
                    attempt.waiting_since = time.time_ns()
                    client_requests.set(attempt.requests)
                try:
                    response = await anext(responses)
                except StopAsyncIteration:
                    if attempt:
                        self._finished(attempt)
                    return
                except BaseException as error:
                    self._failed(attempt, error)
                    raise
                finally:
                    client_requests.set(outer_requests)
                self._responded(attempt, response)
                yield response

    @contained
    def _begin(self, model: BaseLlm | None, request: LlmRequest, now: int) -> Attempt:
        charge = Charge(now, model=request.model)
        if model:
            charge.provider, charge.model = provider_of(model), request.model or model.model
        attempt = Attempt(charge, model, len(request.contents), waiting_since=now)
        if not self.attempts:
            self.columns["tools_fingerprint"] = self.turn.tools_fingerprint(self.agent, request)
        if self.is_open and id(request) not in watched_requests:
            self.watch(request)
        self.attempts.append(attempt)
        self.turn.charges.append(charge)
        return attempt

    @contained
    def _responded(self, attempt: Attempt | None, response: LlmResponse) -> None:
        if attempt is None:
            return
        self._stop_waiting(attempt)
        attempt.charge.read(response)
        if response.partial:
            attempt.status = "cancelled"
            attempt.first_chunk_ns = attempt.first_chunk_ns or self.ended_ns
            return
        attempt.status, attempt.error_type = status_of(response)
        for part in (response.content and response.content.parts) or ():
            if part.function_call and part.function_call.name not in FINAL_ANSWER_TOOLS:
                attempt.requested_tools += 1
        if self.turn.captures and not self.guard:
            self.capture_output(response)

    def capture_output(self, response: LlmResponse) -> None:
        self.columns["content.output"] = self.turn.captured(visible_text(response.content))

    def _finished(self, attempt: Attempt) -> None:
        if attempt.status == "cancelled":  # a stream with no closing response
            self._stop_waiting(attempt)
            attempt.status = "ok"
        attempt.waiting_since = None

    @contained
    def _failed(self, attempt: Attempt | None, error: BaseException) -> None:
        if attempt is None:
            return
        self._stop_waiting(attempt)
        if isinstance(error, Exception):
            attempt.status, attempt.error_type = "error", type(error).__name__
            self.columns["content.error_message"] = self.turn.captured(error)

    def _stop_waiting(self, attempt: Attempt) -> None:
        if attempt.waiting_since is not None:
            self.ended_ns = time.time_ns()
            attempt.waits.append((attempt.waiting_since, self.ended_ns))
            attempt.waiting_since = None

    def _write(self) -> None:
        *earlier, last = self.attempts
        waits: list[Stretch] = []
        tries, are_requests_seen = 0, True
        for attempt in self.attempts:
            waits += attempt.waits
            tries += max(1, attempt.delegates, len(attempt.requests))
            are_requests_seen &= bool(attempt.requests)
        self.ended_ns = max(self.ended_ns, self.started_ns)
        for call in self.tool_calls:
            self.ended_ns = max(self.ended_ns, call.ended_ns)
        columns = self.columns = {
            **self.columns,
            **last.charge.columns(),
            "agent": self.agent,
            "status": last.status,
            "error_type": last.error_type,
            "history_length": last.history_length,
            "requested_tools": last.requested_tools,
            "attempts": tries,
            "model_latency_ms": covered_ms(waits),
        }
        if self.is_intercepted:
            columns["callback_ms"] = self._callback_ms(waits) if self._callbacks else 0.0
        if are_requests_seen:
            in_provider = (part for attempt in self.attempts for part in attempt.provider_time)
            columns["provider_latency_ms"] = covered_ms(in_provider)
        if last.first_chunk_ns:
            columns["first_chunk_ms"] = max(0, last.first_chunk_ns - last.charge.started_ns) / 1e6
        for attempt in earlier:
            if attempt.charge.has_usage:
                self._write_attempt(attempt)
        self.turn.passes.append(self)
        self.turn.write(
            "pass", self.started_ns, self.ended_ns, columns, self.span_id, host=self.host_span_id
        )

    def _callback_ms(self, waits: list[Stretch]) -> float:
        """The end of one tool's callbacks is only seen once its parallel siblings are done."""
        work = waits + [(call.started_ns, call.ended_ns) for call in self.tool_calls]
        return max(0.0, covered_ms(self._callbacks + work) - covered_ms(work))

    def _write_attempt(self, attempt: Attempt) -> None:
        columns = attempt.charge.columns() | {"agent": self.agent, "status": attempt.status}
        start, end = attempt.charge.started_ns, attempt.waits[-1][1]
        self.turn.write("attempt", start, end, columns, parent=self.span_id)
