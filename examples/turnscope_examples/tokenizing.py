"""A scripted model that tokenizes its request, keeps a prefix cache, and notes where tokens went.

Its ledger is the truth that `prompt_parts` and the reasons for cache misses are checked against.
"""

import json
import re
import time
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from pydantic import Field, InstanceOf

from turnscope_examples.scripted import Conversation, Script

Label = tuple[str, str | None]  # a part, and its tool
Tokenizer = Callable[[str], Sequence[object]]

# The pattern by which GPT-4's tokenizer splits text, with a limit on length in place of its merges.
_TOKEN = re.compile(
    r"'(?:[sdmt]|ll|ve|re)|[^\r\n\w]?[A-Z]?[a-z]{1,9}|_?[^\W\d_]{1,3}|\d{1,3}"
    r"| ?(?:[^\s\w]|_){1,3}[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"
)
_RELAYED_RESULT = re.compile(r"\[.+?\] `(.+?)` tool returned result:")
_IMAGE_TOKENS = 258


@lru_cache(maxsize=4096)
def tokenize(text: str) -> Sequence[str]:
    return _TOKEN.findall(text)


@dataclass
class PrefixCache:
    """Holds the starts of prompts, in whole blocks. Each use of a block renews it."""

    min_tokens: int = 1024
    block_tokens: int = 64
    ttl_seconds: float = 300
    _used_at: dict[int, float] = field(default_factory=dict, repr=False)

    def read_and_write(self, model: str, tokens: Sequence[object]) -> int:
        """Return how many tokens at the start were cached, and cache them all."""
        now, prefix, cached = time.time_ns() / 1e9, hash(model), 0
        for end in range(self.block_tokens, len(tokens) + 1, self.block_tokens):
            prefix = hash((prefix, *tokens[end - self.block_tokens : end]))
            if end >= self.min_tokens:
                if prefix in self._used_at and now - self._used_at[prefix] < self.ttl_seconds:
                    cached = end
                self._used_at[prefix] = now
        return cached


@dataclass(frozen=True)
class Entry:
    """One request."""

    tokens: Counter[Label]
    cached: Counter[Label]
    output_tokens: int

    @property
    def input_tokens(self) -> int:
        return self.tokens.total()

    @property
    def cached_tokens(self) -> int:
        return self.cached.total()


class TokenizingModel(BaseLlm):
    """Replies by `script`, at once."""

    script: Script
    cache: InstanceOf[PrefixCache] = Field(default_factory=PrefixCache)
    tokenizer: Tokenizer = tokenize
    ledger: InstanceOf[list] = Field(default_factory=list)  # type: ignore[type-arg]

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        reply = self.script(Conversation.of(llm_request))
        if isinstance(reply, str):
            parts = [types.Part(text=reply)]
        else:
            parts = [types.Part(function_call=each.model_copy()) for each in reply]
        content = types.Content(role="model", parts=parts)
        entry = self._count(llm_request, content)
        self.ledger.append(entry)
        yield LlmResponse(
            content=content,
            usage_metadata=types.GenerateContentResponseUsageMetadata(
                prompt_token_count=entry.input_tokens,
                cached_content_token_count=entry.cached_tokens,
                candidates_token_count=entry.output_tokens,
                total_token_count=entry.input_tokens + entry.output_tokens,
            ),
            finish_reason=types.FinishReason.STOP,
            model_version=llm_request.model or self.model,
        )

    def _count(self, request: LlmRequest, reply: types.Content) -> Entry:
        pieces = [(label, self._tokens(label, text)) for label, text in _rendered(request)]
        prompt = [token for _, tokens in pieces for token in tokens]
        left = self.cache.read_and_write(request.model or self.model, prompt)
        entry = Entry(Counter(), Counter(), sum(len(self._tokens(*p)) for p in _message(reply)))
        for label, tokens in pieces:
            entry.tokens[label] += len(tokens)
            entry.cached[label] += min(left, len(tokens))
            left -= min(left, len(tokens))
        return entry

    def _tokens(self, label: Label, text: str) -> Sequence[object]:
        return [text] * _IMAGE_TOKENS if label[0] == "media" else self.tokenizer(text)


def _rendered(request: LlmRequest) -> Iterator[tuple[Label, str]]:
    """The prompt as a chat template would write it."""
    if instruction := request.config.system_instruction:
        yield ("instruction", None), f"<system>{instruction}\n"
    for tool in request.config.tools or ():
        for declared in getattr(tool, "function_declarations", None) or ():
            schema = declared.parameters_json_schema or (
                declared.parameters and declared.parameters.model_dump(exclude_none=True)
            )
            shown = {"name": declared.name, "description": declared.description, "schema": schema}
            yield ("tools", declared.name), json.dumps(shown, default=str) + "\n"
    for content in request.contents:
        yield from _message(content)


def _message(content: types.Content) -> Iterator[tuple[Label, str]]:
    parts = content.parts or []
    is_relayed = len(parts) > 1 and (parts[0].text or "").startswith("For context:")
    for part in parts:
        if asked := part.function_call:
            yield ("model", None), f"<call>{asked.name} {json.dumps(asked.args)}\n"
        elif answer := part.function_response:
            result = json.dumps(answer.response, default=str, ensure_ascii=False)
            yield ("tool_result", answer.name), f"<result>{answer.name} {result}\n"
        elif part.text is None:
            yield ("media", None), str(hash(repr(part)))
        elif is_relayed and (relayed := _RELAYED_RESULT.match(part.text)):
            yield ("tool_result", relayed[1]), part.text
        else:
            speaker = "model" if content.role == "model" or is_relayed else "user"
            is_instruction = "<<<BEGIN_SYSTEM_INSTRUCTION>>>" in part.text
            yield ("instruction" if is_instruction else speaker, None), f"<{speaker}>{part.text}\n"
