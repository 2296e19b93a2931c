"""Announces incidents as they begin, grow worse, are seen to and end."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import ClassVar, NamedTuple

from turnscope_analysis.decisions import Version, log_version
from turnscope_analysis.incidents.live_dollars import is_still_spending, with_live_dollars
from turnscope_analysis.incidents.settings import IncidentSettings
from turnscope_analysis.notify.alerts import Alert, is_muted, standing_of
from turnscope_analysis.notify.arrivals import Recency, placed
from turnscope_analysis.notify.incident_messages import message_of
from turnscope_analysis.notify.ledger import Ledger
from turnscope_analysis.notify.message import DeliveryError, alert_key
from turnscope_analysis.notify.routes import NotifySettings, Route, load_routes
from turnscope_analysis.notify.steps import Review, Step
from turnscope_analysis.pipeline import open_snapshot
from turnscope_analysis.report.settings import ReportSettings
from turnscope_analysis.sql import Row
from turnscope_analysis.store.manifest import Manifest, list_manifests
from turnscope_analysis.store.summaries import SummaryFile
from turnscope_core.settings import Settings
from turnscope_core.times import utc_now
from turnscope_ingest.storage import Files, layout, open_files
from turnscope_ingest.storage.files import explained

LOCAL_DASHBOARD = ReportSettings(dashboard_url="http://127.0.0.1:8501")

_MOST_MESSAGES = 10  # for one route in one look; the rest wait for the next
_URGENCY = ("over", "muted", "acknowledged", "open")


class _Look(NamedTuple):
    detected_at: datetime
    manifest: int
    valid_until: datetime
    decisions: Version | None  # None if no incident was going on, so that none could matter
    is_quiet: bool  # it had nothing to say


@dataclass
class IncidentWatch:
    """Call it to look once, or call `tick` every `tick_seconds`."""

    store: str
    settings: Settings
    routes: Sequence[Route]
    links: ReportSettings
    interval_seconds: float
    tick_seconds: ClassVar[float] = 1
    # In this process, whose memory they share. Only that maintainer then takes a large backlog.
    has_maintainer: bool = False
    maintained: Callable[[], Manifest | None] | None = None  # gives that maintainer's manifest
    _ledgers: dict[str, Ledger] = field(default_factory=dict)  # by the route's key
    _is_pager: dict[str, bool] = field(default_factory=dict)  # likewise
    _last: _Look | None = None
    _next_look: float = 0
    _detected: list[SummaryFile] = field(default_factory=list)  # by the maintainer, as last seen
    # The last look saw spans that the tables could not take, as on a full disk. A look without
    # them would call their incidents ended.
    _is_ahead: bool = False

    @classmethod
    def configured(cls, store: str, settings: Settings) -> "IncidentWatch | None":
        """None when no route takes incidents."""
        if not (routes := load_routes(settings, "incidents")):
            return None
        links = settings.section("report", ReportSettings)
        interval = settings.section("notify", NotifySettings).interval_seconds
        return cls(
            store, settings, routes, links if links.dashboard_url else LOCAL_DASHBOARD, interval
        )

    @cached_property
    def _files(self) -> Files:
        return open_files(self.store)

    @cached_property
    def _recency(self) -> Recency:
        return Recency(timedelta(seconds=self.interval_seconds))

    def tick(self) -> None:
        """Look every `interval_seconds`, and at once when there is a sign of news."""
        began = time.monotonic()
        is_detected = self._last is not None and self._has_new_detection(self._last)
        if is_detected or began >= self._next_look or self._has_sign_of_news(self._last):
            self(may_lag=is_detected)
            self._next_look = began + self.interval_seconds

    def __call__(self, *, may_lag: bool = False) -> None:
        """With `may_lag`, it takes the incidents that the maintainer has just stored."""
        now = utc_now()
        if self._last and self._is_still_quiet(self._last):
            self._recency.looked_at = now
            return
        self._last = None
        self._refresh_routes()
        can_wait = self.has_maintainer and not self._is_ahead
        with open_snapshot(self.store, self.settings, can_wait=can_wait) as snapshot:
            self._is_ahead = snapshot.directory.overlay is not None
            snapshot.may_lag = may_lag and not self._is_ahead
            incidents = snapshot.rows("from incidents order by rank")
            incidents += snapshot.rows("from muted_incidents order by rank")
            current = snapshot.incidents
        detected_at, valid_until = current.detected_at or now, current.valid_until or datetime.max
        as_of = min(max(now, detected_at), valid_until - timedelta.resolution)
        was_any_due = self._announce(self._with_live_dollars(incidents, can_wait), now, as_of)
        is_unsaved = any(each.is_unsaved for each in self._ledgers.values())
        self._last = _Look(
            detected_at,
            snapshot.manifest.number,
            valid_until,
            current.log.version if any(row["is_ongoing"] for row in incidents) else None,
            not (was_any_due or is_unsaved or current.lagging_since),
        )

    def announce(self, incidents: list[Row], now: datetime) -> bool:
        """Tell the routes of these rows of `incidents` and `muted_incidents`, in order of rank."""
        self._refresh_routes()
        return self._announce(incidents, now, now)

    def _with_live_dollars(self, incidents: list[Row], can_wait: bool) -> list[Row]:
        bursts = list(filter(is_still_spending, incidents))[:_MOST_MESSAGES]
        if not bursts:
            return incidents
        with open_snapshot(self.store, self.settings, can_wait=can_wait) as snapshot:
            settings = snapshot.settings.section("incidents", IncidentSettings)
            con = snapshot.with_tables("turns", "charges")
            live = {row["incident_id"]: with_live_dollars(con, row, settings) for row in bursts}
        return [live.get(row["incident_id"], row) for row in incidents]

    def _has_new_detection(self, last: _Look) -> bool:
        if manifest := self.maintained and self.maintained():
            stored = manifest.summaries
            before, self._detected = self._detected, stored.of_table("incidents")
            if before != self._detected and stored.made_at and stored.made_at > last.detected_at:
                return True
        return False

    def _has_sign_of_news(self, last: _Look | None) -> bool:
        """It costs no request to a bucket."""
        return last is None or (bool(self._files.root) and self._has_anyone_decided(last))

    def _is_still_quiet(self, last: _Look) -> bool:
        """Two listings, which is all that a look at an idle store costs."""
        if not last.is_quiet or utc_now() >= last.valid_until or self._has_anyone_decided(last):
            return False
        with explained(self._files, "read"):
            has_backlog = bool(layout.waiting_files(self._files))
            return not has_backlog and max(list_manifests(self._files), default=0) == last.manifest

    def _has_anyone_decided(self, last: _Look) -> bool:
        with explained(self._files, "read"):
            return last.decisions is not None and log_version(self._files) != last.decisions

    def _refresh_routes(self) -> None:
        # Apprise takes over a second to load, which must not come between a burst and its message.
        self._is_pager = self._is_pager or {r.key: r.service().is_pager for r in self.routes}
        with explained(self._files, "keep notifications in"):
            for key in {route.key for route in self.routes}:
                self._ledgers.setdefault(key, Ledger(self._files, key)).refresh()

    def _announce(self, incidents: list[Row], now: datetime, as_of: datetime) -> bool:
        """Returns whether anything was due.

        A route that fails does not hold up the others, and is tried again next time.
        """
        failures, was_any_due = [], False
        is_first_use = all(ledger.is_unused for ledger in self._ledgers.values())
        recent = self._recency.news(incidents, now, as_of, is_first_use)
        with explained(self._files, "keep notifications in"):
            for key in dict.fromkeys(route.key for route in self.routes):
                # Routes with one URL are one destination, which hears of an incident once.
                routes = [route for route in self.routes if route.key == key]
                try:
                    was_any_due |= self._tell(routes, self._ledgers[key], incidents, recent, now)
                except DeliveryError as error:
                    failures.append(str(error))
        if failures:
            raise DeliveryError(" ".join(failures))
        return was_any_due

    def _tell(
        self,
        routes: list[Route],
        ledger: Ledger,
        incidents: list[Row],
        recent: set[str],
        now: datetime,
    ) -> bool:
        store, is_pager = self._files.location, self._is_pager[routes[0].key]
        ledger.take_over({row["incident_id"]: row["group_id"] for row in incidents}, store, now)

        def is_wanted(row: Row) -> bool:
            is_over = standing_of(row) == "over"
            if is_muted(row) or (is_over and (is_pager or row["resolved_by"])):
                return False
            return row["incident_id"] in recent and any(route.wants(row) for route in routes)

        # An alert is recorded before it is sent, so that it has one key however often that fails.
        unsaid = placed(incidents, ledger.alerts, is_wanted, store, now)
        known = {id_ for alert in ledger.alerts.values() for id_ in alert.members}
        # Recorded, so that they are no news after a restart.
        for silence in self._recency.false_silences - known:
            key = alert_key(silence, store)
            unsaid[key] = Alert(key, now, {silence: "open"}, "over", is_critical=True)
        by_id, due = {row["incident_id"]: row for row in incidents}, []
        least = self.settings.section("notify", NotifySettings).min_doubled_usd
        for alert in (ledger.alerts | unsaid).values():
            step = Review(alert, by_id, recent, least, now).step()
            if step.event and (step.action if is_pager else step.is_for_chats):
                due.append(step)
            elif step.alert != alert:
                unsaid[alert.key] = step.alert
        is_ours = not unsaid or ledger.change(unsaid.values(), now)
        for step in sorted(due, key=_urgency)[:_MOST_MESSAGES]:
            send = partial(self._send, routes[0], ledger, step)
            is_ours = is_ours and ledger.change([step.alert], now, send)
        return bool(due) or not is_ours

    def _send(self, route: Route, ledger: Ledger, step: Step) -> None:
        after = _URGENCY.index(step.alert.standing)
        others = (each for key, each in ledger.alerts.items() if key != step.alert.key)
        is_last = not any(each.standing in _URGENCY[after + 1 :] for each in others)
        route.deliver(message_of(step, ledger.alerts[step.alert.key].title, self.links, is_last))


def _urgency(step: Step) -> tuple[bool, bool, int]:
    is_critical = any(row["severity"] == "critical" for row in step.rows)
    return step.alert.standing != "open", not is_critical, step.rows[0]["rank"] if step.rows else 0
