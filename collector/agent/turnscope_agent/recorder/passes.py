"""One model call and the tools that it asked for, from the first callback to its span."""

import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from opentelemetry.trace import get_current_span

from turnscope_agent.adk import Ability, is_ready_to_send, visible_text
from turnscope_agent.recorder.charges import Charge, status_of
from turnscope_agent.recorder.prompt_meter import Prompt
from turnscope_agent.recorder.records import PassRecord
from turnscope_agent.recorder.spending import client_requests, open_charge
from turnscope_agent.recorder.timing import Stopwatch, Stretch, covered_ms
from turnscope_agent.recorder.tool_calls import Asker, Call
from turnscope_agent.recorder.turn import Turn, essential_to
from turnscope_agent.recorder.wrappers import (
    Generate,
    Responses,
    watched_requests,
)
from turnscope_core.loops.rule import Step
from turnscope_core.vocabulary import FINAL_ANSWER_TOOLS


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
    def first_chunk_ms(self) -> float | None:
        if self.first_chunk_ns is None:
            return None
        return max(0, self.first_chunk_ns - self.charge.started_ns) / 1e6

    @property
    def provider_time(self) -> list[Stretch]:
        """The requests, and for a stream the waits for its chunks after the headers came."""
        if self.first_chunk_ns is None:
            return self.requests
        opened = self.requests[-1][1]
        return self.requests + [(max(start, opened), end) for start, end in self.waits]


class Pass:
    """A pass in progress. It is not recorded if a callback replies in the model's place."""

    def __init__(
        self,
        turn: Turn,
        lane: int,
        agent: str,
        branch: str | None,
        *,
        agent_copy: str | None,
        instruction_fingerprint: str | None,
        around: Callable[["Pass", LlmRequest, Generate], Responses],
        captures_responses: bool,
    ) -> None:
        self.turn, self.lane, self.agent, self.branch = turn, lane, agent, branch
        self.agent_copy = agent_copy
        self.span_id = turn.new_span_id()
        self.host_span_id = get_current_span().get_span_context().span_id
        self.number, self.started_ns = turn.next_pass()
        self.attempts: list[Attempt] = []
        self.tool_calls: list[Call] = []
        self.callbacks = Stopwatch()
        self.is_open = True
        self.is_intercepted = False
        self.may_be_edited = True  # its earlier messages, by the app's own code
        self._around, self._captures_responses = around, captures_responses
        self._instruction_fingerprint = instruction_fingerprint
        self._prompt: Prompt | None = None
        self._content: dict[str, str | None] = {}
        self._reply: dict[str, str] = {}
        self._requests: list[LlmRequest] = []
        self._last_heard_ns = self.started_ns

    def as_asker(self) -> Asker:
        return Asker(self.number, self.span_id, self.callbacks, self.agent_copy)

    def watch(self, request: LlmRequest) -> None:
        self._requests.append(request)
        watched_requests[id(request)] = self

    def intercept(self, model: BaseLlm, request: LlmRequest, generate: Generate) -> Responses:
        if self.attempts and (attempt := self.attempts[-1]).waiting_since is not None:
            # The model called its base class, or handed the request to another model.
            if model is not attempt.answerer:
                attempt.answerer = model
                attempt.delegates += 1
                attempt.charge.address(model, request)
            return generate(request)
        self.callbacks.stop()
        if self.is_intercepted or not is_ready_to_send(request):
            # A callback sends the request itself, as to a backup model.
            return self._attempt(model, generate, request)
        self.is_intercepted = True
        return self._call(model, request, generate)

    def saw_result(self, result: LlmResponse | Exception) -> None:
        """Take a result from the callbacks, for a model whose method could not be wrapped."""
        if not self._requests:
            return
        self.callbacks.cancel()
        if not self.attempts:
            self._begin(None, self._requests[0], self.started_ns)
        if attempt := self.attempts[-1] if self.attempts else None:
            attempt.waiting_since = attempt.waiting_since or time.time_ns()
            if isinstance(result, Exception):
                self._failed(attempt, result)
            elif attempt.status != "error":
                self._responded(attempt, result)

    @essential_to(Ability.COUNT_PASSES)
    def close(self) -> None:
        if not self.is_open:
            return
        self.is_open = False
        self.turn.pass_closed(self.lane, self)
        while self._requests:
            watched_requests.pop(id(self._requests.pop()), None)
        for call in self.tool_calls:
            call.pass_closed()
        if self.attempts:
            self.callbacks.stop()
            self._stop_waiting(self.attempts[-1])
            self._write(self._record())

    async def _call(self, model: BaseLlm, request: LlmRequest, generate: Generate) -> Responses:
        """Yield the model's responses, then close the pass."""
        # ADK runs a response's tools before it asks for the next, so this spans the pass.
        responses = self._around(self, request, partial(self._attempt, model, generate))
        has_failed = False
        try:
            async with aclosing(responses):
                async for response in responses:
                    yield response
                    self.callbacks.stop()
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
                outer_requests, outer_charge = client_requests.get(), open_charge.get()
                if attempt:
                    attempt.waiting_since = time.time_ns()
                    client_requests.set(attempt.requests)
                    open_charge.set(attempt.charge)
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
                    open_charge.set(outer_charge)
                self._responded(attempt, response)
                yield response

    @essential_to(Ability.COUNT_PASSES)
    def _begin(self, model: BaseLlm | None, request: LlmRequest, now: int) -> Attempt:
        charge = Charge(now, model=request.model)
        if model:
            charge.address(model, request)
            charge.model = request.model or model.model
        attempt = Attempt(charge, model, len(request.contents), waiting_since=now)
        # ADK's explicit cache takes the start out of a request, once the model has been given it.
        if not (self.attempts and request.config.cached_content):
            self._prompt = self.turn.measure_prompt(self.agent, request, self.may_be_edited)
        if self.is_open and id(request) not in watched_requests:
            self.watch(request)
        self.attempts.append(attempt)
        self.turn.charges.append(charge)
        return attempt

    @essential_to(Ability.COUNT_PASSES)
    def _responded(self, attempt: Attempt | None, response: LlmResponse) -> None:
        if attempt is None:
            return
        self._stop_waiting(attempt)
        attempt.charge.read(response)
        if response.partial:
            attempt.status = "cancelled"
            attempt.first_chunk_ns = attempt.first_chunk_ns or self._last_heard_ns
            return
        attempt.status, attempt.error_type = status_of(response)
        for part in (response.content and response.content.parts) or ():
            if part.function_call and part.function_call.name not in FINAL_ANSWER_TOOLS:
                attempt.requested_tools += 1
        text = not attempt.requested_tools and visible_text(response.content)
        if text and self._requests:
            self._reply = self.turn.loop_steps.read_reply(text, self._requests[-1])
        if self._captures_responses:
            self.capture_output(response)

    def capture_output(self, response: LlmResponse) -> None:
        self._content["content.output"] = self.turn.captured(visible_text(response.content))

    def _finished(self, attempt: Attempt) -> None:
        if attempt.status == "cancelled":  # a stream with no closing response
            self._stop_waiting(attempt)
            attempt.status = "ok"
        attempt.waiting_since = None

    @essential_to(Ability.COUNT_PASSES)
    def _failed(self, attempt: Attempt | None, error: BaseException) -> None:
        if attempt is None:
            return
        self._stop_waiting(attempt)
        if isinstance(error, Exception):
            attempt.status, attempt.error_type = "error", type(error).__name__
            self._content["content.error_message"] = self.turn.captured(error)

    def _stop_waiting(self, attempt: Attempt) -> None:
        if attempt.waiting_since is not None:
            self._last_heard_ns = time.time_ns()
            attempt.waits.append((attempt.waiting_since, self._last_heard_ns))
            attempt.waiting_since = None

    def _record(self) -> PassRecord:
        last = self.attempts[-1]
        waits: list[Stretch] = []
        tries, are_requests_seen = 0, True
        for attempt in self.attempts:
            waits += attempt.waits
            tries += max(1, attempt.delegates, len(attempt.requests))
            are_requests_seen &= bool(attempt.requests)
        in_provider = (part for attempt in self.attempts for part in attempt.provider_time)
        tool_times = [(call.started_ns, call.ended_ns) for call in self.tool_calls]
        ends = [end for _, end in tool_times + self.callbacks.stretches]
        return PassRecord(
            number=self.number,
            started_ns=self.started_ns,
            ended_ns=max(self.started_ns, self._last_heard_ns, *ends),
            requested_tools=last.requested_tools,
            charges=tuple([attempt.charge for attempt in self.attempts]),
            tool_times=tuple(tool_times),
            agent=self.agent,
            status=last.status,
            columns={
                "agent": self.agent,
                "status": last.status,
                "error_type": last.error_type,
                "attempts": tries,
                "history_length": last.history_length,
                "model_latency_ms": covered_ms(waits),
                "provider_latency_ms": covered_ms(in_provider) if are_requests_seen else None,
                "first_chunk_ms": last.first_chunk_ms,
                "callback_ms": self._callback_ms(waits + tool_times)
                if self.is_intercepted
                else None,
                "instruction_fingerprint": self._instruction_fingerprint,
                "tools_fingerprint": self._prompt.tools_fingerprint if self._prompt else None,
            },
        )

    def _callback_ms(self, work: list[Stretch]) -> float:
        """Return the time in callbacks during which neither the model nor a tool ran."""
        # The end of one tool's callbacks is only seen once its parallel siblings are done.
        if not self.callbacks.stretches:
            return 0.0
        return max(0.0, covered_ms(self.callbacks.stretches + work) - covered_ms(work))

    def _write(self, record: PassRecord) -> None:
        self.turn.passes.append(record)
        for attempt in self.attempts[:-1]:
            if attempt.charge.has_usage:
                self._write_attempt(attempt)
        columns = {
            **record.columns,
            **record.charges[-1].columns(),
            **self._content,
            "requested_tools": record.requested_tools,
            "agent_copy": self.agent_copy,
        }
        if (
            self._reply
            and record.status == "ok"
            and not self.tool_calls
            and not record.requested_tools
        ):
            columns |= self._reply
            cue, reply = self._reply.get("cue_fingerprint"), self._reply["reply_fingerprint"]
            self.turn.loop_steps.add_reply(
                Step(
                    self.number,
                    self.agent,
                    None,
                    cue,
                    reply,
                    agent_copy=self.agent_copy,
                    is_reply=True,
                )
            )
        start, end = record.started_ns, record.ended_ns
        host, later = self.host_span_id, self._prompt.columns if self._prompt else None
        self.turn.write("pass", start, end, columns, self.span_id, host=host, later=later)

    def _write_attempt(self, attempt: Attempt) -> None:
        columns = attempt.charge.columns() | {"agent": self.agent, "status": attempt.status}
        start, end = attempt.charge.started_ns, attempt.waits[-1][1]
        self.turn.write("attempt", start, end, columns, parent=self.span_id)
