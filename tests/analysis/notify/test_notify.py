import errno
import os
import pickle
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.faults import Quota
from tests.support.receiver import Receiver, wait_for
from tests.support.traces import Trace, fill
from tests.support.turn_rows import HOSTILE, LOOP, turn
from tests.support.webhooks import Webhook
from turnscope_analysis.notify import HealthWatch, IncidentWatch
from turnscope_analysis.notify.delivery import DeliveryError, inert
from turnscope_analysis.notify.routes import Route
from turnscope_analysis.pipeline import catch_up
from turnscope_core.errors import TurnscopeError
from turnscope_core.settings import Settings
from turnscope_ingest.storage.local import LocalFiles

NOW = datetime(2026, 3, 2, 12)
ACTIVE = ("<", "@all", "](", "://", "*", "`", "\x1b")  # in a chat or a terminal


@pytest.fixture
def hook():
    with Webhook() as server:
        yield server


def incident(incident_id="a1", **columns):
    return {
        "incident_id": incident_id,
        "group_id": incident_id,
        "severity": "warning",
        "kind": "runaway_loop",
        "service": "shop",
        "environment": None,
        "agent": "support",
        "title": "Loop",
        "summary": "It loops.",
        "next_step": "Stop it.",
        "is_ongoing": True,
        "ended_at": NOW,
        "worsened_at": None,
        "example_turn_id": "f00d",
    } | columns


def announce(routes, *incidents):
    """Each time as a process that has just started."""
    watch = IncidentWatch.configured("store", Settings({"notify": {"routes": routes}}))
    pickle.loads(pickle.dumps(watch)).announce(list(incidents), NOW)


def test_each_step_of_an_incident_is_announced_once(hook):
    steps = [{}, {"severity": "critical"}, {}, {"is_ongoing": False}, {}]
    for columns in steps:
        for _ in range(2):
            announce([{"url": hook.url()}], incident(**columns))
    announce([{"url": hook.url()}])
    announce([{"url": hook.url()}])
    assert [(each["type"], each["title"]) for each in hook.messages] == [
        ("warning", "[warning] Loop, in shop / support"),
        ("failure", "[critical] Now critical: Loop, in shop / support"),
        ("success", "Ended: Loop, in shop / support"),
        ("warning", "[warning] Back: Loop, in shop / support"),
        ("success", "Ended: Loop, in shop / support"),
    ]
    assert hook.messages[0]["message"].splitlines() == [
        "It loops.",
        "Next step: Stop it.",
        "Example: turnscope show f00d",
        "http://127.0.0.1:8501/incident?id=a1",
    ]
    assert "no longer an incident" in hook.messages[-1]["message"]


def test_each_further_rise_is_announced_once(hook):
    for hours in (None, 0, 0, 1, 48):
        worsened_at = None if hours is None else NOW + timedelta(hours=hours)
        announce([{"url": hook.url()}], incident(worsened_at=worsened_at))
    assert [each["title"].partition(" Loop")[0] for each in hook.messages] == [
        "[warning]",
        "[warning] Worse:",
        "[warning] Worse:",
    ]


def test_history_is_not_news_and_one_cause_is_one_message(hook):
    old = incident("old", is_ongoing=False, ended_at=NOW - timedelta(days=1))
    brief = incident("brief", title="Brief", is_ongoing=False)
    for _ in range(2):
        announce(
            [{"url": hook.url()}],
            incident(),
            incident("b2", group_id="a1", title="Slow"),
            old,
            brief,
        )
    first, second = (each["message"] for each in hook.messages)
    assert "With it: Slow." in first
    assert "It has already ended." in second


def test_routes_choose_by_service_and_severity(hook, monkeypatch):
    monkeypatch.setenv("PAGER", hook.url("pager"))
    routes = [
        {"url": hook.url("shop"), "services": ["sh*"]},
        {"url_env": "PAGER", "severity": "critical"},
        {"url": hook.url("nightly"), "send": ["report"]},
    ]
    lab, traffic = (
        incident("b2", service="lab", severity="critical"),
        incident("c3", severity="info"),
    )
    announce(routes, incident(), lab, traffic)
    assert [(each["path"], each["title"]) for each in hook.messages] == [
        ("/shop", "[warning] Loop, in shop / support"),
        ("/pager", "[critical] Loop, in lab / support"),
    ]


def test_a_refused_message_is_sent_later_and_holds_up_no_other_route(hook):
    with Webhook() as down:
        down.status = 500
        routes = [{"url": down.url("s3cret")}, {"url": hook.url()}]
        with pytest.raises(DeliveryError, match="Could not notify the json:// route") as error:
            announce(routes, incident())
        assert "s3cret" not in str(error.value)
        down.status = 200
        announce(routes, incident())
        assert (len(down.messages), len(hook.messages)) == (1, 1)


def test_a_message_longer_than_the_service_takes_is_split(hook):
    announce([{"url": hook.url()}], incident(summary="word " * 8000))
    assert [len(each["message"]) <= 32_768 for each in hook.messages] == [True, True]
    assert hook.messages[-1]["message"].endswith("/incident?id=a1")


def test_rival_servers_send_once_and_a_dead_ones_claim_lapses(hook):
    routes = [{"url": hook.url()}]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: announce(routes, incident()), range(8)))
    assert len(hook.messages) == 1
    (folder,) = Path("store/notifications").iterdir()
    claim = folder / "b2.began1.claim0"
    claim.touch()
    announce(routes, incident(), incident("b2"))
    assert len(hook.messages) == 1
    os.utime(claim, (0, time.time() - 600))
    announce(routes, incident(), incident("b2"))
    assert len(hook.messages) == 2


@pytest.mark.parametrize(
    ("route", "said"),
    [
        ({"url": "nonsense://s3cret"}, "not one that Apprise can use"),
        ({"url_env": "ABSENT"}, r"\$ABSENT is not set"),
        ({}, "either `url` or `url_env`"),
        ({"url": "json://127.0.0.1", "severity": "high"}, "severity"),
    ],
)
def test_a_wrong_route_is_refused_at_the_start(route, said):
    with pytest.raises(TurnscopeError, match=said) as error:
        IncidentWatch.configured("store", Settings({"notify": {"routes": [route]}}))
    assert "s3cret" not in str(error.value)


def test_ordinary_names_are_sent_unchanged():
    assert inert("get_order ×39, $3.20 (shop-2)") == "get_order ×39, $3.20 (shop-2)"
    assert inert("_a_") == "\u2060_a_"


def test_names_stay_text_when_an_incident_begins_and_ends(hook):
    announce([{"url": hook.url()}], incident(title=HOSTILE, summary=HOSTILE, service=HOSTILE))
    announce([{"url": hook.url()}])
    for message in hook.messages:
        text = message["title"] + message["message"].rpartition("\n")[0]
        assert "\u2039b\u203ax" in text
        assert [active for active in ACTIVE if active in text] == []
    assert len(hook.messages) == 2


def test_the_report_is_sent_and_names_stay_text(cli, hook, monkeypatch):
    fill(
        ".turnscope", turn(calls=[[(HOSTILE, "same")]] * 4, service="<!channel>"), turn(calls=LOOP)
    )
    monkeypatch.setenv("TURNSCOPE_NOTIFY_URL", hook.url())
    route = f"[[notify.routes]]\nurl = '{hook.url('shop')}'\nservices = ['shop']"
    Path("turnscope.toml").write_text(f"[report]\ndashboard_url = 'https://scope.example'\n{route}")
    assert cli("report", "--day", "2026-03-02", "--agent", "support", "--notify").exit_code == 0
    (shop, link), (whole, _) = (each["message"].rsplit("\n", 1) for each in hook.messages)
    assert link.endswith("&until=2026-03-03T00%3A00%3A00&agent=support")
    assert hook.titles() == ["turnscope report: Monday 2026-03-02 (UTC), agent support"]
    assert shop.startswith("1 incident, $0.00275 above")
    assert "channel" not in shop
    assert whole.startswith("2 incidents")
    assert "\u2039!channel\u203a" in whole
    assert [active for active in ACTIVE if active in whole] == []


def test_a_route_whose_services_sent_nothing_is_not_told_that_all_is_well(cli, hook):
    fill(".turnscope", turn())
    routes = (
        f"[[notify.routes]]\nurl = '{hook.url(name)}'\nservices = ['{name}']\n"
        for name in ("shop", "desk")
    )
    Path("turnscope.toml").write_text("".join(routes))
    cli("report", "--day", "2026-03-02", "--notify")
    assert [(each["type"], each["message"]) for each in hook.messages] == [
        ("success", "No incidents."),
        ("failure", "No data: no turns were recorded in this period."),
    ]
    assert hook.titles("desk") == ["turnscope report: Monday 2026-03-02 (UTC), service desk"]


def test_a_silence_names_its_service_once(hook):
    silence = incident(kind="silence", title="shop went silent", agent=None, environment="prod")
    announce([{"url": hook.url()}], silence)
    assert hook.titles() == ["[warning] shop went silent, in prod"]


@pytest.mark.slow
def test_serve_announces_a_loop_that_arrives(hook, tmp_path):
    config = tmp_path / "notify.toml"
    config.write_text(f"[notify]\ninterval_seconds = 1\n[[notify.routes]]\nurl = '{hook.url()}'")
    looping = turn(datetime.now(UTC).replace(tzinfo=None) - timedelta(seconds=5), LOOP)
    with Receiver(tmp_path / "store", "--config", config) as receiver:
        receiver.post(looping.otlp().encode(), {"Content-Type": "application/json"})
        wait_for(lambda: hook.messages or "failed" in receiver.log)
        assert "failed" not in receiver.log
    assert hook.titles() == ["[warning] Loop on get_order, in shop / support"]


@pytest.mark.parametrize("failing", [["write"], ["write", "create"]])
def test_a_full_disk_neither_repeats_an_alert_nor_swallows_it(hook, monkeypatch, failing):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    watch = IncidentWatch.configured(
        "store", Settings({"notify": {"routes": [{"url": hook.url()}]}})
    )
    with monkeypatch.context() as disk:
        for method in failing:
            disk.setattr(LocalFiles, method, full)
        for _ in range(3):
            watch.announce([incident()], NOW)
    watch.announce([incident()], NOW)
    announce([{"url": hook.url()}], incident())
    assert hook.titles() == ["[warning] Loop, in shop / support"]


def test_a_loop_that_waits_in_a_full_disks_inbox_does_not_come_and_go(hook, monkeypatch):
    watch = IncidentWatch.configured(
        "store", Settings({"notify": {"routes": [{"url": hook.url()}]}})
    )
    fill("store", turn(datetime.now(UTC).replace(tzinfo=None), LOOP))
    watch.has_maintainer = True
    Quota(monkeypatch, Path("store").resolve(), 1).fill_up()
    watch()
    monkeypatch.setattr(catch_up, "PATIENCE_SECONDS", 0)  # as when a maintainer holds the lock
    watch()
    assert hook.titles() == ["[warning] Loop on get_order, in shop / support"]


def test_a_look_at_a_store_that_has_not_changed_opens_nothing(hook, monkeypatch):
    watch = IncidentWatch.configured(
        "store", Settings({"notify": {"routes": [{"url": hook.url()}]}})
    )
    fill("store", turn())
    watch(), watch()
    with monkeypatch.context() as closed:
        closed.delattr("turnscope_analysis.notify.watch.open_snapshot")
        watch()
    fill("store", turn(datetime.now(UTC), LOOP))
    watch()
    assert hook.titles() == ["[warning] Loop on get_order, in shop / support"]


def test_routes_hear_once_that_turnscope_is_behind_and_once_that_it_caught_up(hook, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("turnscope_analysis.notify.own_health.time", clock)
    watch = HealthWatch("store", [Route(url=hook.url(), services=("shop",))])
    # A restart, then an outage with a lull in it.
    for problems, seconds in ((1, 10), (0, 100), (1, 100), (0, 30), (1, 100), (0, 100)):
        for _ in range(seconds // 5):
            watch(["Spans have been waiting."] * problems)
            clock.now += 5
    title = "turnscope is behind on store"
    assert hook.titles() == [f"[critical] {title}", f"Ended: {title}"]
    assert "Spans have been waiting." in hook.messages[0]["message"]


@pytest.mark.parametrize(("has_maintainer", "files_left"), [(True, 1), (False, 0)])
def test_a_large_backlog_is_left_to_a_maintainer_in_the_same_process(
    hook, has_maintainer, files_left
):
    trace = Trace()
    trace.span("upload", 0, 1, {"blob": random.Random(0).randbytes(2 << 20).hex()})
    routes = Settings({"notify": {"routes": [{"url": hook.url()}]}})
    watch = IncidentWatch.configured(fill("store", trace), routes)
    watch.has_maintainer = has_maintainer
    watch()
    assert len(list(Path("store/inbox").glob("*.parquet"))) == files_left
