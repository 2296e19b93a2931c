"""Draws an ADK app from a seed, and runs it on the real Runner with a model that counts tokens."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from math import exp, log
from random import Random
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.apps import App
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins.context_filter_plugin import ContextFilterPlugin
from google.adk.runners import InMemoryRunner
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.function_tool import FunctionTool

from turnscope import ExportConfig, GuardedConnector
from turnscope_examples.scripted import Conversation, Reply, call
from turnscope_examples.tokenizing import Entry, PrefixCache, TokenizingModel
from turnscope_examples.visits import Message, Visit, play

MODELS = ("gemini-2.5-flash-lite", "gemini-2.5-flash", "gemini-2.5-pro")  # cheapest first
_VERBS = ("get", "find", "list", "check", "update", "search", "read", "quote")
_NOUNS = ("order", "invoice", "ticket", "flight", "policy", "stock", "account", "contract", "route")
_WORDS = (
    "the a of to and in is you that it for on are with as customer order refund delivery policy "
    "parcel warehouse should never always politely explain exchange within days, address. unless"
)


@dataclass(frozen=True)
class Tool:
    name: str
    described_in: int  # words
    result_length: int = 0  # characters. A tool with none is never called.


@dataclass(frozen=True)
class Design:
    """One release of an app, and how it is used."""

    name: str
    model: str
    instruction_words: int
    tools: tuple[Tool, ...]
    most_steps: int  # passes of a turn that call tools
    parallel_share: float  # of those, with two calls
    reply_words: int
    session_turns: tuple[int, int]
    pause_seconds: float
    cache: tuple[int, int, float]  # as PrefixCache takes them
    wording: int = 0  # of the instruction
    clock: str | None = None  # its format
    shuffles_tools: bool = False
    kept_turns: int | None = None
    kept_messages: int | None = None


def draw_design(name: str, random: Random) -> Design:
    names = random.sample([f"{verb}_{noun}" for verb in _VERBS for noun in _NOUNS], 8)
    called = random.randint(1, 4)
    return Design(
        name=name,
        model=random.choice(MODELS[:2]),
        instruction_words=spread(random, 600, 2500),
        tools=tuple(
            Tool(each, spread(random, 10, 80), spread(random, 400, 3000) * (number < called))
            for number, each in enumerate(names[: random.randint(5, 8)])
        ),
        most_steps=random.randint(1, 3),
        parallel_share=random.choice((0, 0, 0.3)),
        reply_words=spread(random, 15, 80),
        session_turns=random.choice(((1, 1), (1, 3), (2, 4), (3, 6))),
        pause_seconds=random.choice((20, 60, 400)),
        cache=(
            random.choice((512, 1024)),
            random.choice((16, 64, 128, 256)),
            random.choice((0, 300, 300, 3600, 86_400)),
        ),
    )


def spread(random: Random, low: float, high: float) -> int:
    return round(exp(random.uniform(log(low), log(high))))


def prose(words: int, seed: object) -> str:
    return " ".join(Random(str(seed)).choices(_WORDS.split(), k=words))


async def serve(
    design: Design, release: str, hours: int, sessions: int, store: str, cached: PrefixCache
) -> list[Entry]:
    """Run one release for so many hours of the loop's clock, and return its model's ledger."""
    random = Random(f"{design.name} {release}")
    model = _Model(model=design.model, script=_script(design), cache=cached)
    export = ExportConfig(max_queue_spans=10**6)
    connector = GuardedConnector(store=store, release=release, export=export)
    runner = InMemoryRunner(app=connector.attach(_build(design, model)))

    async def visit(number: int) -> None:
        messages = [
            Message(
                prose(random.randint(8, 40), random.random()),
                design.pause_seconds * random.uniform(0.8, 1.5) * (turn > 0),
            )
            for turn in range(random.randint(*design.session_turns))
        ]
        await asyncio.sleep((number + random.random() / 2) * hours * 3600 / sessions)
        await play(Visit(f"user-{release}-{number}", "acme", messages), lambda: runner)

    await asyncio.gather(*map(visit, range(sessions)))
    connector.close()
    return model.ledger


class _Model(TokenizingModel):
    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        await asyncio.sleep(1)
        async for response in super().generate_content_async(llm_request, stream):
            yield response


class _Shuffled(BaseToolset):
    def __init__(self, tools: Sequence[BaseTool], seed: str) -> None:
        super().__init__()
        self._tools, self._random = tools, Random(seed)

    async def get_tools(self, readonly_context: ReadonlyContext | None = None) -> list[BaseTool]:
        return self._random.sample(self._tools, len(self._tools))


def _build(design: Design, model: TokenizingModel) -> App:
    text = prose(design.instruction_words, (design.name, design.wording))

    def with_clock(_: ReadonlyContext) -> str:
        return f"It is now {datetime.now(UTC).strftime(design.clock or '')}. {text}"

    def keep_messages(callback_context: object, llm_request: LlmRequest) -> None:
        llm_request.contents = llm_request.contents[-(design.kept_messages or 0) :]

    tools = [_function(tool) for tool in design.tools]
    agent = LlmAgent(
        name="assistant",
        model=model,
        instruction=with_clock if design.clock else text,
        tools=[_Shuffled(tools, design.name)] if design.shuffles_tools else [*tools],
        before_model_callback=keep_messages if design.kept_messages else None,
    )
    window = [ContextFilterPlugin(design.kept_turns)] if design.kept_turns else []
    return App(name=design.name, root_agent=agent, plugins=[*window])


def _function(tool: Tool) -> FunctionTool:
    async def function(query: str, limit: int = 10) -> dict[str, Any]:
        await asyncio.sleep(0.2)
        random = Random(query)
        length = round(tool.result_length * random.lognormvariate(0, 0.3))
        start = random.randrange(10_000)
        return {"query": query, "rows": _table()[start : start + length]}

    function.__name__, function.__doc__ = tool.name, prose(tool.described_in, tool.name)
    return FunctionTool(function)


@cache
def _table() -> str:
    random = Random(0)
    return "; ".join(
        f"SKU-{random.randrange(10**6)}, {prose(6, row)}, {random.randrange(9999) / 100}"
        for row in range(12_000)
    )


def _script(design: Design) -> Any:
    names = [tool.name for tool in design.tools if tool.result_length]

    def script(seen: Conversation) -> Reply:
        random, planned = Random(seen.message), 0
        for _ in range(random.randint(1, design.most_steps)):
            tools = random.choices(names, k=1 + (random.random() < design.parallel_share))
            calls = [call(tool, query=f"q{random.randrange(10**6)}") for tool in tools]
            if len(seen.results) == planned:
                return calls
            planned += len(calls)
        return prose(round(design.reply_words * random.uniform(0.5, 1.5)), seen.message)

    return script
