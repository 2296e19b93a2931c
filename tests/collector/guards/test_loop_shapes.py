"""On the real Runner, loops are stopped and look-alikes finish. The stored verdict agrees."""

import time
from datetime import UTC, datetime

import pytest

from tests.support.adk import Chat, agent, call
from tests.support.loop_shapes import LOOK_ALIKES, LOOPS, MANY, SHAPES, play, same_call, tool
from turnscope_analysis.pipeline import open_snapshot
from turnscope_core.settings import Settings

VERDICT = [
    "is_runaway",
    "loop_kind",
    "loop_tool",
    "loop_count",
    "loop_evidence",
    "failed_tool_calls",
]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Each shape's report, and its row from one store."""
    store, reports = str(tmp_path_factory.mktemp("shapes") / "store"), {}
    for name in SHAPES:
        chat = play(name, on_loop="stop", store=store)
        assert chat.connector.flush()
        reports[name] = chat.report
    with open_snapshot(store, Settings()) as snapshot:
        rows = snapshot.rows("from turns", [])
    return {row["session_id"]: (reports[row["session_id"]], row) for row in rows}


def assert_agree(report, row):
    assert [getattr(report, name) for name in VERDICT] == [row[name] for name in VERDICT]
    assert report.wasted_cost_usd == pytest.approx(row["wasted_cost_usd"])


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_is_stopped(runs, name):
    report, row = runs[name]
    assert report.outcome == "stopped"
    assert (report.loop_kind, report.pass_count, report.loop_evidence) == LOOPS[name][1]
    assert_agree(report, row)


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_look_alike_finishes(runs, name):
    report, row = runs[name]
    assert (report.is_runaway, report.checks) == (False, ())
    assert report.pass_count >= 12
    assert_agree(report, row)


def test_returned_failures_are_counted(runs):
    names = ("a failure as text", "an MCP error")
    assert [runs[name][0].failed_tool_calls for name in names] == [3, 3]


@pytest.mark.parametrize(
    ("waits", "outcome", "passes"), [(5, "answered", 7), (MANY, "stopped", 10)]
)
def test_waits_of_minutes_need_more_repeats(monkeypatch, waits, outcome, passes):
    real, waited = time.time_ns, []
    monkeypatch.setattr(time, "time_ns", lambda: real() + (len(waited) - 30) * 120 * 10**9)

    def wait(n, _):
        waited.append(n)
        return "running" if n <= waits else "finished"

    steps = [call("shell", text="sleep 120; cat state")] * (waits + 1)
    chat = Chat(agent(*steps, "done", tools=[tool("shell", wait)]), on_loop="stop")
    chat.say()
    assert (chat.report.outcome, chat.report.pass_count) == (outcome, passes)
    assert_agree(chat.report, *chat.rows("from turns"))


@pytest.mark.parametrize("name", ["request ids", "a reworded search"])
def test_the_nudge_gives_the_evidence(name):
    build, (_, passes, evidence) = LOOPS[name]
    helper = build()
    Chat(helper, on_loop="nudge").say()
    told = [evidence in request.config.system_instruction for request in helper.model.requests]
    assert told == [False] * passes + [True]


def test_keys_from_the_settings_reach_the_guard(tmp_path):
    (tmp_path / "turnscope.toml").write_text(
        '[loops]\nignore_keys.get_job = ["shard"]\nheed_keys.tail = ["timestamp"]'
    )
    ignored = Chat(same_call("get_job", lambda n, _: {"shard": n}), on_loop="stop")
    heeded = Chat(same_call("tail", lambda n, _: {"timestamp": n}), on_loop="stop")
    ignored.say()
    heeded.say()
    assert ignored.report.loop_evidence == "same call 3 times; results differ only in shard"
    assert heeded.report.outcome == "answered"


def test_no_key_or_value_of_a_users_reaches_the_store():
    def result(n, _):
        return {"lovelace_seen_at": n, "ada.byron": datetime.now(UTC), "request_id": f"hush{n}"}

    chat = Chat(same_call("get_job", result), on_loop="stop")
    chat.say()
    stored = str(chat.rows("from spans") + chat.rows("from turns"))
    assert "request_id" in stored
    assert not [word for word in ("lovelace", "byron", "hush") if word in stored]
