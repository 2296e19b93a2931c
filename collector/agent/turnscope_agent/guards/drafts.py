"""Holds back the model's responses until the output checks accept them."""

import asyncio
import json
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Self

from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai.types import Content

from turnscope_agent.adk import STRUCTURED_ANSWER_CALL, visible_text
from turnscope_agent.guards.chain import run_checks
from turnscope_agent.guards.checks import Check, CheckContext
from turnscope_agent.guards.limits import Halt, TurnGuard
from turnscope_agent.guards.policy import Policy
from turnscope_agent.recorder.current_turn import held_chunk_listeners
from turnscope_agent.recorder.passes import Pass
from turnscope_agent.recorder.wrappers import Generate, Responses


@dataclass(frozen=True)
class AcceptedDraft:
    """A draft that passed the output checks, as it was before any callback could edit it."""

    text: str
    is_structured: bool

    @classmethod
    def of(cls, responses: list[LlmResponse]) -> Self:
        calls = (call.name for each in responses for call in each.get_function_calls())
        text = "".join(visible_text(each.content) for each in responses)
        return cls(text, STRUCTURED_ANSWER_CALL in calls)

    def covers(self, content: Content) -> bool:
        """Whether all the text in `content` comes from this draft."""
        # It compares part by part, since ADK's planners and code executors cut a reply up.
        texts = [part.text for part in content.parts or () if part.text and not part.thought]
        if all(text in self.text for text in texts):
            return True
        # ADK writes a structured answer out again, in an event of its own.
        return self.is_structured and _is_json("".join(texts))


@dataclass(frozen=True)
class ModelGuard:
    """Stands inside the model call: ADK, its spans and other callbacks see no rejected draft."""

    judged: Pass
    guard: TurnGuard
    policy: Policy
    checks: list[Check]
    context: CheckContext
    reply: Callable[[Halt], LlmResponse]
    on_accepted: Callable[[AcceptedDraft], None]

    async def __call__(self, request: LlmRequest, generate: Generate) -> Responses:
        source = self._checked if self.checks else self._in_time
        try:
            async with aclosing(source(request, generate)) as responses:
                async for response in responses:
                    if self.checks and self.judged.turn.captures and not response.partial:
                        self.judged.capture_output(response)
                    yield response
        except _Halted as halted:
            response = self.reply(halted.halt)
            response.usage_metadata = halted.last.usage_metadata if halted.last else None
            yield response
        except Exception:
            if not self.guard.halt:
                raise
            yield self.reply(self.guard.halt)  # the model was to word a refusal, and failed

    async def _in_time(self, request: LlmRequest, generate: Generate) -> Responses:
        async with aclosing(generate(request)) as responses:
            is_whole = False
            while True:
                # After a whole response and its tools, this only learns that there is no more.
                limit = asyncio.timeout(None if is_whole else self.guard.seconds_left)
                try:
                    async with limit:
                        response = await anext(responses)
                except StopAsyncIteration:
                    return
                except TimeoutError:
                    if not limit.expired():
                        raise
                    self.guard.time_is_up(self.judged.agent)
                    raise _Halted(self.guard.halt) from None
                is_whole = not response.partial
                yield response

    async def _checked(self, request: LlmRequest, generate: Generate) -> Responses:
        pristine = _copy(request)  # a model may change what it is given, as when it caches
        guidance: list[str] = []
        for draft in range(1, self.policy.max_regenerations + 2):
            responses = []
            async for response in self._in_time(request, generate):
                responses.append(response)
                for listener in held_chunk_listeners.get():
                    listener()
            text = _draft_text(responses)
            can_regenerate = draft <= self.policy.max_regenerations
            objection = text and await run_checks(
                self.checks,
                text,
                replace(self.context, draft=draft),
                self.judged.turn,
                judged=self.judged,
                can_regenerate=can_regenerate,
            )
            if not objection:
                self.on_accepted(AcceptedDraft.of(responses))
                for response in responses:
                    yield response
                return
            verdict = objection.verdict
            if can_regenerate and verdict.action == "block" and verdict.guidance:
                guidance += [] if verdict.guidance in guidance else [verdict.guidance]
                request = _copy(pristine)
                request.append_instructions(guidance)
                self.guard.check_spending(self.judged.agent)
            else:
                self.guard.halt = self.guard.halt or objection.halt(self.policy)
            if self.guard.halt:
                raise _Halted(self.guard.halt, responses[-1])


class _Halted(Exception):
    def __init__(self, halt: Halt | None, last: LlmResponse | None = None) -> None:
        assert halt
        self.halt, self.last = halt, last


def _draft_text(responses: list[LlmResponse]) -> str:
    """All that the user would read: text beside a tool call too, and a structured answer."""
    whole = [response for response in responses if not response.partial]
    text = "".join(visible_text(response.content) for response in whole)
    chunks = "".join(visible_text(each.content) for each in responses if each.partial)
    texts = [text] if chunks in text else [chunks] if text in chunks else [chunks, text]
    for response in whole:
        for call in response.get_function_calls():
            if call.name == STRUCTURED_ANSWER_CALL:
                texts.append(json.dumps(call.args, ensure_ascii=False, default=str))
    return "\n".join(map(unescaped, filter(None, texts)))


def unescaped(text: str) -> str:
    """Undo the escapes in a JSON answer, so that they hide nothing from a check."""
    try:
        return json.dumps(json.loads(text), ensure_ascii=False) if "\\u" in text else text
    except (ValueError, RecursionError):
        return text


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _copy(request: LlmRequest) -> LlmRequest:
    contents = [content.model_copy(deep=True) for content in request.contents]
    return request.model_copy(update={"contents": contents, "config": request.config.model_copy()})
