"""The connector on a real model's replies and counts. Nothing here is scripted."""

import asyncio
from datetime import datetime
from itertools import count

import pytest
from google.adk.agents import LlmAgent, RunConfig
from google.adk.agents.run_config import StreamingMode

from tests.support.adk import Chat, no_hidden_faults, texts  # noqa: F401
from tests.support.real_model import model_server  # noqa: F401
from turnscope import Budget

pytestmark = pytest.mark.slow

QUESTION = "Where is order A17?"
COUNTS = "input_tokens, cached_input_tokens, output_tokens"


def shop(server, tool, **settings):
    instruction = "Use a tool to answer."
    agent = LlmAgent(name="shop", model=server.model(), instruction=instruction, tools=[tool])
    return Chat(agent, **settings)


def rows(chat, sql):
    return [tuple(row.values()) for row in chat.rows(sql)]


def test_the_counts_of_every_pass_and_turn_equal_the_servers(model_server):  # noqa: F811
    asked_for = []

    def track_order(order_id: str) -> dict:
        """Finds an order."""
        asked_for.append(order_id)
        return {"status": "shipped"}

    chat = shop(model_server, track_order, budget=Budget(max_passes=4))

    async def talk():
        answer = await chat.ask(QUESTION)
        first = model_server.take_counts()
        await chat.ask("Thank you.", run_config=RunConfig(streaming_mode=StreamingMode.SSE))
        return answer, first, model_server.take_counts()

    answer, *turns = asyncio.run(talk())

    assert asked_for[0] == "A17"
    assert "shipped" in texts(answer)[-1]
    calls = [call for turn in turns for call in turn]
    assert all(0 < call.cached_input_tokens < call.input_tokens for call in calls[1:])
    assert rows(chat, f"select {COUNTS} from passes order by started_at") == calls
    totals = [(len(turn), *map(sum, zip(*turn, strict=True))) for turn in turns]
    assert rows(chat, f"select pass_count, {COUNTS} from turns order by started_at") == totals
    assert [
        (turn.pass_count, turn.input_tokens, turn.cached_input_tokens, turn.output_tokens)
        for turn in chat.reports
    ] == totals
    # Nobody lists a price for this model, so its cost is unknown and not zero.
    verdicts = rows(chat, "select distinct outcome, is_runaway, cost_usd from turns")
    assert verdicts == [("answered", False, None)]


def test_a_loop_whose_errors_hold_request_ids_is_stopped(model_server):  # noqa: F811
    request_ids = count(4817, 313)

    def track_order(order_id: str) -> dict:
        """Finds an order."""
        return {"error": "Timed out. Try again.", "request_id": next(request_ids)}

    chat = shop(model_server, track_order, on_loop="stop", budget=Budget(max_passes=6))
    chat.say(QUESTION)

    assert rows(chat, "select name, verdict from checks") == [("loop", "stop")]
    assert rows(
        chat, "select outcome, pass_count, failed_tool_calls, loop_evidence from turns"
    ) == [("stopped", 3, 3, "same call failed 3 times; errors differ only in request_id")]
    assert rows(chat, "select count(distinct result_fingerprint) from tool_calls") == [(3,)]
    calls = model_server.take_counts()
    assert rows(chat, f"select {COUNTS} from passes order by started_at") == calls


def test_a_clock_in_the_instruction_is_the_reason_for_its_cache_misses(model_server):  # noqa: F811
    rules = "Answer in one word. " + "Be polite to the customer, and never promise a refund. " * 15
    instructions = {"steady": rules, "clock": lambda _: f"It is {datetime.now()}. {rules}"}

    async def talk():
        chats = [
            Chat(LlmAgent(name=name, model=model_server.model(), instruction=instruction))
            for name, instruction in instructions.items()
        ]
        model_server.take_counts()
        for chat in chats:
            for message in ("Hello.", "Is it Monday?"):
                await chat.ask(message)
            assert chat.connector.flush()
        return chats[0], model_server.take_counts()

    chat, (_, _, first, second) = asyncio.run(talk())

    columns = "cache_miss_tokens, cache_miss_reason, cache_miss_mistake"
    _, steady, _, clock = rows(chat, f"select {columns} from passes order by started_at")
    assert steady[0] <= 2 and steady[1] in (None, "provider")
    missed = first.input_tokens - second.cached_input_tokens
    assert missed > 150
    assert clock == (missed, "instruction_changed", "clock_in_instruction")
