"""A stand-in for chatomon on the real Runner, with ADK's own spans in the same store.

It runs in a process of its own, because ADK writes to the global tracer provider.
"""

import os
import subprocess
import sys
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

import pytest
from google.adk.plugins.base_plugin import BasePlugin
from google.genai import types
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support.adk import Chat, agent, call, lookup
from tests.support.records import receive
from tests.support.stores import query
from turnscope import ChatomonSink


class Atom(BasePlugin):
    """One input check, which blocks the word "bad", and one output check."""

    def __init__(self, on_turn):
        super().__init__("atom")
        self.on_turn = on_turn

    def chain(self, side, action):
        tracer = trace.get_tracer("chatomon")
        ids = {"chatomon.turn.id": self.report["turn_id"], "chatomon.attempt": 1}
        own = {"orbital.name": "words", "orbital.side": side, "verdict.action": action}
        own = ids | {f"chatomon.{key}": value for key, value in own.items()}
        with tracer.start_as_current_span(f"chatomon.{side}", attributes=ids):
            tracer.start_span("chatomon.orbital words", attributes=own).end()
        return [{"name": "words", "action": action, "duration_ms": 0.1}]

    async def on_user_message_callback(self, *, invocation_context, user_message):
        self.began, self.is_blocked = time.time(), user_message.parts[0].text == "bad"
        self.report = {
            "turn_id": uuid.uuid4().hex,
            "conversation_id": invocation_context.session.id,
            "started_at": datetime.fromtimestamp(self.began, UTC).isoformat(),
            "final_action": "blocked" if self.is_blocked else "answered",
        }
        self.report["input"] = self.chain("input", "block" if self.is_blocked else "allow")

    async def before_run_callback(self, *, invocation_context):
        return types.ModelContent("No.") if self.is_blocked else None

    async def after_model_callback(self, *, callback_context, llm_response):
        if llm_response.content.parts[0].text:
            self.report["output"] = [{"results": self.chain("output", "allow")}]

    async def after_run_callback(self, *, invocation_context):
        self.on_turn(self.report | {"duration_ms": (time.time() - self.began) * 1000})


def main():
    sink = ChatomonSink(store="store")
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans := InMemorySpanExporter()))
    trace.set_tracer_provider(provider)  # after the sink was made, as an app may
    for has_connector in (False, True):
        helper = agent(call("lookup"), "done", tools=[lookup])
        chat = Chat(helper, plugins=[Atom(sink)], attach=has_connector)
        for message in ("hello", "bad"):
            chat.say(message)
    receive("store", spans.get_finished_spans())


@pytest.mark.slow
def test_each_turn_and_check_counts_once_with_and_without_the_connector():
    root = str(Path(__file__).parents[2])
    subprocess.run(
        [sys.executable, __file__], env=os.environ | {"PYTHONPATH": root}, check=True, timeout=240
    )
    assert query(
        "store", "select source, outcome, pass_count, input_tokens from turns order by started_at"
    ) == [
        (source, *turn)
        for source in ("adk", "turnscope")
        for turn in (("answered", 2, 400), ("refused", 0, None))
    ]
    checks = [("input", "allow", None), ("output", "allow", 2), ("input", "block", None)]
    assert (
        query("store", "select stage, verdict, pass_index from checks order by started_at")
        == checks * 2
    )


def test_beside_the_connector_with_no_tracer_provider_a_turn_counts_once():
    sink = ChatomonSink(store="store")
    chat = Chat(agent(call("lookup"), "done", tools=[lookup]), plugins=[Atom(sink)])
    for message in ("hello", "bad", "hello"):
        chat.say(message)
    sink.close()
    rows = chat.rows(
        "select outcome, pass_count, (select count(*) from checks where turn_id = turns.turn_id) "
        "from turns order by started_at"
    )
    assert [tuple(row.values()) for row in rows] == [
        ("answered", 2, 2),
        ("refused", 0, 1),
        ("answered", 1, 2),
    ]


if __name__ == "__main__":
    main()
