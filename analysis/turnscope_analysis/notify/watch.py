"""Announces incidents as they begin, grow worse and end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from turnscope_analysis.incidents import SEVERITIES
from turnscope_analysis.notify.delivery import DeliveryError, Message
from turnscope_analysis.notify.ledger import Ledger
from turnscope_analysis.notify.routes import NotifySettings, Route, load_routes
from turnscope_analysis.pipeline import open_snapshot
from turnscope_analysis.present.wording import incident_heading
from turnscope_analysis.report.incident_sections import grouped, next_step_line
from turnscope_analysis.report.settings import ReportSettings
from turnscope_analysis.sql import Row
from turnscope_analysis.store.manifest import list_manifests
from turnscope_core.settings import Settings
from turnscope_core.times import utc_now
from turnscope_ingest.storage import Files, layout, open_files
from turnscope_ingest.storage.files import explained

LOCAL_DASHBOARD = ReportSettings(dashboard_url="http://127.0.0.1:8501")

# An incident that ended longer ago is history, as on a first start or after a backfill.
_NEWS = timedelta(hours=6)
_MOST_MESSAGES = 10  # for one route in one round; the rest wait for the next
_MOST_BOUTS = 3  # an incident that keeps coming back is then left to the report
_HEADINGS = {
    "began": "{}",
    "back": "Back: {}",
    "critical": "Now critical: {}",
    "worse": "Worse: {}",
    "ended": "Ended: {}",
}


class _News(NamedTuple):
    what: str  # a key of _HEADINGS
    events: list[str]  # for the ledger


@dataclass
class IncidentWatch:
    """Call it every `interval_seconds`."""

    store: str
    settings: Settings
    routes: Sequence[Route]
    links: ReportSettings
    interval_seconds: float
    # In this process, whose memory they share. Only that maintainer then takes a large backlog.
    has_maintainer: bool = False
    _unrecorded: dict[str, dict[str, str]] = field(default_factory=dict)  # by route: see Ledger
    # The manifest on which the last look had nothing to say, and until when that holds.
    _quiet: tuple[int, datetime] | None = None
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

    def __call__(self) -> None:
        if self._is_still_quiet():
            return
        self._quiet = None
        can_wait = self.has_maintainer and not self._is_ahead
        with open_snapshot(self.store, self.settings, can_wait=can_wait) as snapshot:
            self._is_ahead = snapshot.directory.overlay is not None
            incidents = snapshot.rows("from incidents order by rank")
            quiet = snapshot.manifest.number, snapshot.incidents.valid_until or datetime.max
        if not self.announce(incidents, utc_now()) and not any(self._unrecorded.values()):
            self._quiet = quiet

    def announce(self, incidents: list[Row], now: datetime) -> bool:
        """Returns whether any message was due.

        A route that fails does not hold up the others, and is tried again next time.
        """
        failures, was_any_due = [], False
        recent = {row["incident_id"] for row in incidents if _is_news(row, now)}
        with explained(self._files, "keep notifications in"):
            for route in self.routes:
                ledger = Ledger(self._files, route.key, self._unrecorded.setdefault(route.key, {}))
                try:
                    due = self._due(route, ledger, incidents, now)
                    for message, entries in islice(due, _MOST_MESSAGES):
                        was_any_due = True
                        with ledger.claim(entries) as is_ours:
                            if is_ours:
                                route.deliver(message)
                    ledger.tidy(recent)
                except DeliveryError as error:
                    failures.append(str(error))
        if failures:
            raise DeliveryError(" ".join(failures))
        return was_any_due

    def _is_still_quiet(self) -> bool:
        """Two listings, which is all that a look at an idle store costs."""
        if not self._quiet or utc_now() >= self._quiet[1]:
            return False
        with explained(self._files, "read"):
            has_backlog = bool(layout.waiting_files(self._files))
            return not has_backlog and max(list_manifests(self._files), default=0) == self._quiet[0]

    def _due(
        self, route: Route, ledger: Ledger, incidents: list[Row], now: datetime
    ) -> Iterator[tuple[Message, dict[str, str]]]:
        """Each message, with its ledger entries. Incidents with one cause share a message."""
        for group in grouped(incidents):
            by_news: dict[str, list[tuple[Row, _News]]] = {}
            for row in filter(route.covers, group):
                told = ledger.events(row["incident_id"])
                if (told or (route.wants(row) and _is_news(row, now))) and (
                    news := _news(row, told)
                ):
                    by_news.setdefault(news.what, []).append((row, news))
            for what, members in by_news.items():
                entries = {
                    f"{row['incident_id']}.{event}": incident_heading(row)
                    for row, news in members
                    for event in news.events
                }
                yield self._message(what, [row for row, _ in members]), entries
        for incident_id in sorted(ledger.incident_ids - {row["incident_id"] for row in incidents}):
            bout, is_open = _bout(ledger.events(incident_id))
            if is_open:
                title = ledger.title(incident_id)
                line = (
                    "It is no longer an incident: it was muted, or later data changed the finding."
                )
                message = Message("good", f"Ended: {title}", [line], self.links.link())
                yield message, {f"{incident_id}.ended{bout}": title}

    def _message(self, what: str, members: list[Row]) -> Message:
        lead, *others = members
        severity = max((row["severity"] for row in members), key=SEVERITIES.index)
        title, lines = _HEADINGS[what].format(incident_heading(lead)), [lead["summary"]]
        if what != "ended":
            title = f"[{severity}] {title}"
            lines += [] if lead["is_ongoing"] else ["It has already ended."]
            lines.append(next_step_line(lead))
        lines += [f"With it: {row['title']}. {row['summary']}" for row in others]
        if lead["example_turn_id"] and what != "ended":
            lines.append(f"Example: turnscope show {lead['example_turn_id']}")
        link = self.links.link("incident", id=lead["incident_id"])
        return Message("good" if what == "ended" else severity, title, lines, link)


def _news(incident: Row, told: set[str]) -> _News | None:
    bout, is_open = _bout(told)
    steps = ["critical"] if incident["severity"] == "critical" else []
    if incident["worsened_at"]:
        steps.append(f"worse{incident['worsened_at']:%Y%m%d}")  # its hour may be refined
    worse = [step for step in steps if step not in told]
    if not bout:
        return _News("began", ["began1", *worse, *([] if incident["is_ongoing"] else ["ended1"])])
    if not incident["is_ongoing"]:
        return _News("ended", [f"ended{bout}"]) if is_open else None
    if not is_open:
        return _News("back", [f"began{bout + 1}", *worse]) if bout < _MOST_BOUTS else None
    return _News("critical" if "critical" in worse else "worse", worse) if worse else None


def _bout(told: set[str]) -> tuple[int, bool]:
    """How often the route has heard that the incident began, and whether it awaits the end."""
    bout = sum(event.startswith("began") for event in told)
    return bout, bout > 0 and f"ended{bout}" not in told


def _is_news(incident: Row, now: datetime) -> bool:
    return bool(incident["is_ongoing"] or incident["ended_at"] >= now - _NEWS)
