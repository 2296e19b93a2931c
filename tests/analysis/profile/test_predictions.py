"""Each test makes a change in a real app, runs it again, and holds the prediction to the bill."""

import random
from datetime import datetime, timedelta
from itertools import count

import pytest
from google.adk.plugins.context_filter_plugin import ContextFilterPlugin
from google.adk.tools.base_toolset import BaseToolset
from pytest import approx

from tests.support.profiles import run, trimming
from tests.support.prompts import (
    INSTRUCTION,
    assistant,
    get_order,
    in_rotation,
    one_tool_at_a_time,
    prose,
    search_help,
    unused_tools,
)
from turnscope_examples.scripted import call
from turnscope_examples.tokenizing import PrefixCache

pytestmark = pytest.mark.slow
# Gemini's cache has been seen to move in steps of about 2,000 tokens.
CACHES = pytest.mark.parametrize("block", [16, 512], ids="blocks of {}".format)


def cached_in(block, **settings):
    return {"cache": PrefixCache(block_tokens=block, **settings)}


def assert_predicted(predicted, before, after):
    saved = before.cost_usd - after.cost_usd
    print(f"Of ${before.cost_usd:.4f}: predicted {predicted:.5f}, saved {saved:.5f}", end=" ")
    print(f"({predicted / saved - 1:+.1%})")
    assert predicted == approx(saved, rel=0.1)


def list_orders(customer: str, page: int) -> dict:
    """List a customer's orders."""
    numbers = range(page, page + 6 + len(customer) % 9)
    return {"orders": [get_order(number) for number in numbers]}


def lists_orders(at_once):
    def script(seen):
        if not seen.results:
            first = sum(map(ord, seen.message))
            return [
                call("list_orders", customer=seen.message, page=first + 50 * n) for n in at_once
            ]
        if len(seen.results) == len(at_once):
            return [call("search_help", query=seen.message[:20])]
        return prose(40, seen.message)

    return script


def reads_on(seen):
    """One long turn, as a coding agent has."""
    step = len(seen.calls)
    return [call("get_order", number=step + len(seen.message))] if step < 45 else "Done."


@CACHES
def test_removing_unused_tools(block):
    used = [get_order, search_help]
    before = run(assistant(tools=[*unused_tools(20), *used], model=cached_in(block)))
    saving = before.saving("unused_tools")
    assert saving.title == "Remove 20 unused tools"
    assert saving.evidence.startswith("crm_0, crm_1, crm_2 and 17 more were declared in 12 turns")
    after = run(assistant(tools=used, model=cached_in(block)))
    assert_predicted(saving.cost_usd, before, after)
    # They were nearly always cached, so they cost far less than their tokens suggest.
    assert saving.cost_usd < 0.2 * (before.input_tokens - after.input_tokens) * 0.3e-6


def test_tools_that_a_coarse_cache_never_reaches_cost_the_full_rate():
    def app(*unused):
        return assistant(tools=[get_order, search_help, *unused], model=cached_in(2048))

    before = run(app(*unused_tools(5)), sessions=12, turns=1)
    assert_predicted(
        before.saving("unused_tools").cost_usd, before, run(app(), sessions=12, turns=1)
    )


@pytest.mark.parametrize(("block", "at_once"), [(16, [0]), (512, [0]), (16, [0, 1, 2])])
def test_capping_large_results(block, at_once):
    def app():
        return assistant(
            lists_orders(at_once), tools=[list_orders, search_help], model=cached_in(block)
        )

    before = run(app())
    saving = before.saving("large_results")
    assert saving.code == 'GuardedConnector(max_result_tokens={"list_orders": 2000})'
    assert_predicted(saving.cost_usd, before, run(app(), max_result_tokens={"list_orders": 2000}))


def test_capping_results_before_a_long_instruction_that_follows_the_history():
    def app():
        return assistant(
            in_rotation([call("list_orders", customer="Ann", page=1)], "Done."),
            tools=[list_orders, search_help],
            static_instruction=INSTRUCTION,
            instruction=prose(5000),
        )

    before = run(app(), sessions=1, turns=6)
    after = run(app(), sessions=1, turns=6, max_result_tokens={"list_orders": 2000})
    assert_predicted(before.saving("large_results").cost_usd, before, after)


@CACHES
def test_moving_a_clock_out_of_the_instruction(block):
    ticks = count()

    def now():
        return f" It is {datetime(2026, 3, 2) + timedelta(seconds=next(ticks)):%Y-%m-%d %H:%M:%S}."

    before = run(assistant(instruction=lambda _: now() + INSTRUCTION, model=cached_in(block)))
    saving = before.saving("broken_cache")
    assert saving.title == "Fix the cache: the instruction holds a clock"
    assert saving.is_upper_bound  # no pass shows how well this provider caches
    after = run(assistant(model=cached_in(block)), suffix=now)
    assert_predicted(saving.cost_usd, before, after)
    assert not [each for each in after.profile().savings if each.kind == "broken_cache"]


def test_putting_shuffled_tools_in_order():
    class Tools(BaseToolset):
        def __init__(self, shuffle):
            super().__init__()
            self.tools, self.shuffle = unused_tools(8), shuffle

        async def get_tools(self, readonly_context=None):
            self.shuffle(self.tools)
            return list(self.tools)

    def app(shuffle):
        return assistant(tools=[Tools(shuffle), get_order, search_help])

    before = run(app(random.Random(0).shuffle), sessions=5)
    saving = before.saving("broken_cache")
    assert "the tools changed their order" in saving.evidence
    assert_predicted(saving.cost_usd, before, run(app(lambda _: None), sessions=5))


@CACHES
def test_trimming_a_long_history(block):
    before = run(assistant(model=cached_in(block)), sessions=1, turns=36)
    saving = before.saving("long_history")
    assert int(saving.backtest["trim_every"]) > 1
    plugins = trimming(**saving.backtest)
    after = run(assistant(model=cached_in(block)), sessions=1, turns=36, plugins=plugins)
    assert_predicted(saving.cost_usd, before, after)


def test_trimming_a_sliding_window_in_steps():
    sliding = [ContextFilterPlugin(num_invocations_to_keep=4)]
    before = run(assistant(), sessions=1, turns=20, plugins=sliding)
    saving = before.saving("broken_cache")
    assert (saving.title, saving.backtest["keep_turns"]) == ("Trim the history in steps", "4")
    after = run(assistant(), sessions=1, turns=20, plugins=trimming(**saving.backtest))
    assert after.input_tokens > before.input_tokens
    assert_predicted(saving.cost_usd, before, after)


def test_a_trimmed_history_is_as_long_as_what_was_sent():
    sliding = [ContextFilterPlugin(num_invocations_to_keep=6)]
    saving = run(assistant(), sessions=1, turns=10, plugins=sliding).saving("long_history")
    assert "It reaches 6 turns, 12 tool results" in saving.evidence


def test_turning_a_cache_on():
    before = run(assistant(model=cached_in(16, min_tokens=10**9)))
    assert_predicted(before.saving("uncached_history").cost_usd, before, run(assistant()))


def test_fewer_tokens_can_cost_more():
    def app():
        return assistant(reads_on)

    before = run(app(), sessions=1, turns=1)
    sliding = before.backtest(keep_results=10)
    assert sliding.costs_more and sliding.input_tokens_after < sliding.input_tokens_before
    assert "Fewer tokens cost more here" in sliding.summary
    after = run(app(), sessions=1, turns=1, plugins=trimming(keep_results=10))
    assert_predicted(sliding.saved_usd, before, after)
    assert sliding.input_tokens_after == approx(after.input_tokens, rel=0.03)

    in_steps = {"keep_results": 3, "trim_every": 10}
    after = run(app(), sessions=1, turns=1, plugins=trimming(**in_steps))
    assert_predicted(before.backtest(**in_steps).saved_usd, before, after)


def test_another_models_prices():
    before = run(assistant(one_tool_at_a_time))
    after = run(assistant(model={"model": "gemini-2.5-pro"}))
    trial = before.backtest(model=["gemini-2.5-pro"])
    assert trial.saved_usd == approx(before.cost_usd - after.cost_usd, rel=1e-6)
    assert "cannot judge the answers' quality" in trial.notes[0]


def test_overlapping_savings_are_replayed_together():
    def app(*unused):
        return assistant(lists_orders([0]), tools=[list_orders, search_help, *unused])

    before = run(app(), sessions=1, turns=24)
    profile = before.profile()
    cap, trim = (before.saving(kind) for kind in ("large_results", "long_history"))
    assert profile.together_monthly_usd < 0.9 * (cap.monthly_usd + trim.monthly_usd)
    changes = {"max_result_tokens": 2000, "plugins": trimming(**trim.backtest)}
    after = run(app(), sessions=1, turns=24, **changes)
    assert_predicted(profile.together_monthly_usd / 30, before, after)
