"""A real ADK app whose model answers at once, for the connector's benchmarks."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types

from turnscope import GuardedConnector


class InstantModel(BaseLlm):
    passes: int
    caller: asyncio.Task[None] | None = None

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        made = len(llm_request.contents) // 2 + 1
        if self.caller:
            self.caller.cancel()
            await asyncio.Event().wait()
        call = types.Part.from_function_call(name="list_orders", args={"page": made})
        yield LlmResponse(
            content=types.ModelContent("Here they are." if made >= self.passes else call),
            usage_metadata=types.GenerateContentResponseUsageMetadata(
                prompt_token_count=400 + 60 * made, candidates_token_count=20
            ),
        )


def list_orders(page: int) -> dict[str, object]:
    """List one page of the customer's orders."""
    return {"orders": [{"id": f"{page}-{row}", "status": "shipped"} for row in range(3)]}


def _unused_tool(number: int) -> Callable[..., dict[str, object]]:
    def tool(customer_id: str, fields: list[str], limit: int = 10) -> dict[str, object]:
        """Read some fields of a customer's record, with at most so many entries in each."""
        return {}

    tool.__name__ = f"crm_{number}"
    return tool


def instant_runner(
    passes: int, connector: GuardedConnector | None, tools: int = 1
) -> InMemoryRunner:
    model = InstantModel(model="gemini-2.5-flash", passes=passes)
    agent = LlmAgent(
        name="support",
        model=model,
        instruction="Help.",
        tools=[list_orders, *map(_unused_tool, range(1, tools))],
    )
    app = App(name="bench", root_agent=agent)
    return InMemoryRunner(app=connector.attach(app) if connector else app)


async def run_turn(
    runner: InMemoryRunner, *, read_all: bool = True, on_event: Callable[[], None] | None = None
) -> None:
    """In a session of its own, deleted afterwards so that ADK keeps nothing."""
    sessions = runner.session_service
    session = await sessions.create_session(app_name="bench", user_id="user")
    message = types.UserContent("Where are my orders?")
    events = runner.run_async(user_id="user", session_id=session.id, new_message=message)
    try:
        async with aclosing(events):
            async for _ in events:
                if on_event:
                    on_event()
                if not read_all:
                    break
    finally:
        await sessions.delete_session(app_name="bench", user_id="user", session_id=session.id)
