"""When an incident recovers, with which release, what that saves, and whether it comes back."""

from datetime import timedelta

import pytest
from pytest import approx

from tests.support.steady_turns import USUAL_COST, SteadyTurns, hour

DAILY_TURNS = 20 * 24
LOOPING = {"loop_tool": "if(n % 4 = 0, 'get_order', null)", "pass_count": "if(n % 4 = 0, 8, 2)"}


def release(name):
    return {"release": f"'{name}'"}


@pytest.fixture(scope="module")
def turns():
    turns = SteadyTurns().add("burst", 90, 90.1, per_hour=600, price=1000).charge_each_turn()

    def story(service, *parts):
        """Each part is its last hour, and how its turns differ."""
        first = 0
        for last, changed in parts:
            turns.add(service, first, last, **changed)
            first = last

    spike, loops = {"price": 3} | release("1.1"), LOOPING | release("1.1")
    usual, fixed = (48, {}), release("1.2")
    story("fixed", usual, (54.5, spike), (96, fixed))
    story("rolled_back", usual, (54.5, spike), (96, {}))
    story("partly_fixed", usual, (54.5, spike), (96, fixed | {"price": 1.1}))
    story("by_itself", usual, (54.5, {"price": 3}), (96, {}))
    story("release_later", usual, (54.25, {"price": 3}), (55.5, {}), (96, fixed))
    story("two_releases", usual, (54.5, spike), (54.75, fixed), (96, release("1.3")))
    half = {"price": "if(n % 2, 3, 1)", "release": "if(n % 2, '1.1', '1.2')"}
    story("rollout", usual, (54, spike), (55, half), (96, fixed))
    story("going_on", usual, (96, spike))
    story("gone_quiet", usual, (54, spike))
    story("slow", usual, (54.5, {"tool_time": 3000} | release("1.1")), (96, fixed))
    story("loops", usual, (54, loops), (96, fixed))
    story("loops_then_nothing", usual, (54, loops))
    story("one_loop", usual, (48.05, loops), (96, fixed))
    again = release("1.3")
    story("back", usual, (52, spike), (70, fixed), (74, spike | again), (86, {}), (96, spike))
    story("back_soon", usual, (60, spike), (66.5, fixed), (96, spike | again))
    story("loops_back_soon", usual, (54, loops), (60, fixed), (96, loops | again))
    story("other_cause", usual, (52, spike), (80, fixed), (96, {"output": 2000}))
    turns.add("surge", 0, 96).add("surge", 48, 54, per_hour=100)
    turns.add("silent", 0, 72, per_hour=40).add("silent", 76.5, 96, per_hour=40)
    return turns.build(now=96)


@pytest.mark.parametrize(
    ("service", "at", "named", "saved_per_turn"),
    [
        ("fixed", 54.5, "1.2", 2),
        ("rolled_back", 54.5, "1.0", 2),
        ("partly_fixed", 54.5, "1.2", 1.9),
        ("by_itself", 54.5, None, 2),
        ("release_later", 54.25, None, 2),
        ("two_releases", 54.5, "1.2", 2),
        ("rollout", 55, "1.2", 2),
    ],
)
def test_a_spike_says_when_it_recovered_with_which_release_and_what_that_saves(
    turns, service, at, named, saved_per_turn
):
    spike = turns.one(service, "cost_spike")
    assert (spike["recovered_at"], spike["recovery_release"]) == (hour(at), named)
    saved = saved_per_turn * USUAL_COST * DAILY_TURNS
    assert spike["saved_usd_per_day"] == approx(saved, rel=0.01)
    assert (spike["status"], spike["resolved_at"]) == ("resolved", hour(at))
    assert spike["resolved_by"] is spike["regression_of"] is None


def test_the_recovery_in_words(turns):
    assert turns.one("fixed", "cost_spike")["recovery"] == (
        "It recovered at Mar 05 06:30 UTC with release 1.2. "
        "That saves about $1.83 a day, at about 480 turns a day."
    )
    slow = turns.one("slow", "slow_tool")
    assert slow["recovery"] == "It recovered at Mar 05 06:30 UTC with release 1.2."


def test_a_fixed_loop_saves_what_its_share_of_the_turns_wasted(turns):
    loop = turns.one("loops", "runaway_loop")
    assert (loop["recovered_at"], loop["recovery_release"]) == (hour(54), "1.2")
    assert loop["saved_usd_per_day"] == approx(3 * USUAL_COST * DAILY_TURNS / 4, rel=0.01)


@pytest.mark.parametrize(
    ("service", "kind"),
    [
        ("going_on", "cost_spike"),
        ("gone_quiet", "cost_spike"),
        ("loops_then_nothing", "runaway_loop"),
    ],
)
def test_nothing_has_recovered_until_later_turns_show_it(turns, service, kind):
    incident = turns.one(service, kind)
    assert incident["status"] == "open"
    assert incident["recovered_at"] is incident["recovery"] is incident["saved_usd_per_day"] is None


@pytest.mark.parametrize(
    ("service", "kind"), [("one_loop", "runaway_loop"), ("surge", "cost_spike")]
)
def test_what_merely_passed_is_no_fix_and_saves_nothing(turns, service, kind):
    incident = turns.one(service, kind)
    assert incident["status"] == "resolved"
    assert incident["recovery_release"] is incident["saved_usd_per_day"] is None


def test_a_burst_of_spending_has_recovered_when_the_spending_stops(turns):
    burst = turns.one("burst", "spend_burst")
    assert (burst["recovered_at"], burst["saved_usd_per_day"]) == (burst["ended_at"], None)


def test_a_silence_recovers_with_the_next_turn(turns):
    assert turns.one("silent", "silence")["recovered_at"] == hour(76.5)


def test_every_return_is_linked_to_the_first(turns):
    first, *later = sorted(turns.incidents("back"), key=lambda each: each["started_at"])
    assert [each["regression_of"] for each in (first, *later)] == [
        None,
        *[first["incident_id"]] * 2,
    ]
    assert [each["came_back_at"] for each in later] == [hour(70), hour(86)]
    assert later[0]["regression"] == (
        f"This is a regression of incident {first['incident_id']}, which recovered at "
        "Mar 05 04:00 UTC with release 1.2."
    )
    assert first["saved_usd_per_day"] == approx(2 * USUAL_COST * DAILY_TURNS, rel=0.01)


@pytest.mark.parametrize(
    ("service", "kind", "fixed", "back"),
    [("back_soon", "cost_spike", 60, 66.5), ("loops_back_soon", "runaway_loop", 54, 60)],
)
def test_a_quick_return_keeps_its_id_and_is_a_regression_too(turns, service, kind, fixed, back):
    incident = turns.one(service, kind)
    assert (incident["regression_of"], incident["status"]) == (incident["incident_id"], "open")
    assert abs(incident["came_back_at"] - hour(back)) < timedelta(seconds=1)
    assert incident["regression"] == (
        f"This is a regression: it recovered at {hour(fixed):%b %d %H:%M} UTC with release 1.2, "
        f"and came back at {hour(back):%b %d %H:%M} UTC with release 1.3."
    )


def test_a_spike_with_another_cause_is_no_regression(turns):
    spikes = [(each["cause"], each["regression_of"]) for each in turns.incidents("other_cause")]
    assert sorted(spikes) == [("output", None), ("price", None)]
