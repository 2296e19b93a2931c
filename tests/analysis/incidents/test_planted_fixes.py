"""A fault, its fix and its return, each planted with a release in an app on ADK's Runner."""

import asyncio
from dataclasses import replace
from datetime import timedelta
from random import Random

import pytest
from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.runners import InMemoryRunner
from pytest import approx

from evaluation.apps import MODELS, draw_design, serve
from evaluation.mistakes import START
from tests.support.stores import NO_SETTINGS
from turnscope import ExportConfig, GuardedConnector
from turnscope_analysis.pipeline import open_snapshot
from turnscope_examples.record.clock import run_simulated
from turnscope_examples.scripted import ScriptedModel, call
from turnscope_examples.tokenizing import PrefixCache
from turnscope_examples.visits import Message, Visit, play

pytestmark = pytest.mark.slow

RELEASES = """
    select release, min(started_at) as first_at, avg(cost_usd) as usd_per_turn,
        sum(wasted_cost_usd) as wasted_usd
    from turns group by all"""


def found(store, kind):
    with open_snapshot(store, NO_SETTINGS) as snapshot:
        incidents = snapshot.rows("from incidents where kind = ? order by started_at", [kind])
        return incidents, {row["release"]: row for row in snapshot.rows(RELEASES)}


def test_a_tool_result_that_grows_is_fixed_and_grows_again():
    good = replace(draw_design("shop", Random(3)), session_turns=(1, 1), most_steps=1)
    tools = [replace(tool, result_length=15_000 * bool(tool.result_length)) for tool in good.tools]
    bad, cache = replace(good, tools=tuple(tools)), PrefixCache(*good.cache)

    def run(first_hour, *releases):
        async def in_turn():
            for design, name, hours in releases:
                await serve(design, name, hours, 6 * hours, "store", cache)

        run_simulated(in_turn(), START + timedelta(hours=first_hour))
        return found("store", "cost_spike")

    [before], _ = run(0, (good, "1.0", 12), (bad, "1.1", 3))
    assert (before["status"], before["recovered_at"]) == ("open", None)

    [first, second], releases = run(15, (good, "1.2", 10), (bad, "1.3", 4))
    assert (first["incident_id"], first["status"]) == (before["incident_id"], "resolved")
    assert (first["recovered_at"], first["recovery_release"]) == (
        releases["1.2"]["first_at"],
        "1.2",
    )
    saved = 6 * 24 * (releases["1.1"]["usd_per_turn"] - releases["1.2"]["usd_per_turn"])
    assert first["saved_usd_per_day"] == approx(saved, rel=0.1)
    assert (second["regression_of"], second["release"]) == (first["incident_id"], "1.3")
    assert second["status"] == "open"


def test_a_loop_is_fixed_and_comes_back():
    def get_order(order_id: str) -> dict:
        """Look an order up."""
        return {"status": "pending"}

    async def release(name, hours, loops):
        def script(seen):
            calls = 7 if loops and seen.message.endswith("0") else 1
            return (
                [call("get_order", order_id="A")] if len(seen.results) < calls else "It is pending."
            )

        model = ScriptedModel(model=MODELS[1], script=script)
        app = App(name="shop", root_agent=LlmAgent(name="desk", model=model, tools=[get_order]))
        export = ExportConfig(max_queue_spans=10**6)
        connector = GuardedConnector(store="store", release=name, export=export)
        runner = InMemoryRunner(app=connector.attach(app))
        for number in range(6 * hours):
            asked = Message(f"Where is order {name}-{number}-{number % 3}")
            await play(Visit(f"user-{name}-{number}", "acme", [asked]), lambda: runner)
            await asyncio.sleep(600)
        connector.close()

    async def story():
        for each in (("1.0", 3, False), ("1.1", 4, True), ("1.2", 3, False)):
            await release(*each)
        await asyncio.sleep(86_400)
        await release("1.3", 1, True)

    run_simulated(story(), START)
    [first, second], releases = found("store", "runaway_loop")
    assert (first["recovered_at"], first["recovery_release"]) == (
        releases["1.2"]["first_at"],
        "1.2",
    )
    assert first["saved_usd_per_day"] == approx(6 * releases["1.1"]["wasted_usd"], rel=0.1)
    assert second["regression_of"] == first["incident_id"]
    assert "with release 1.2" in second["regression"]
