"""Which incidents are news and not history, and which alert each new one belongs to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from msgspec.structs import replace

from turnscope_analysis.incidents.kinds.spending import BURST
from turnscope_analysis.incidents.recency import seen_lately
from turnscope_analysis.notify.alerts import Alert, standing_of
from turnscope_analysis.notify.message import alert_key
from turnscope_analysis.present.wording import incident_heading
from turnscope_analysis.report.incident_sections import grouped
from turnscope_analysis.sql import Row

_FIRST_SILENCE_NEWS = timedelta(hours=6)  # from its start, for a route that has never looked


@dataclass
class Recency:
    """Keep it from one look to the next."""

    interval: timedelta  # between looks
    looked_at: datetime | None = None
    _silences: dict[str, bool] = field(default_factory=dict)  # whether each was news when it came

    def news(
        self, incidents: Sequence[Row], now: datetime, as_of: datetime, is_first_use: bool
    ) -> set[str]:
        """The ids of those that are happening now, or have only just ended.

        `as_of` is the latest time for which `incidents` hold, which is before `now` if they lag.
        """
        silences = [row for row in incidents if row["kind"] == "silence"]
        self._silences = {
            row["incident_id"]: self._silences.get(
                row["incident_id"], self._has_just_come_due(row, as_of, is_first_use)
            )
            for row in silences
        }
        self.looked_at = as_of
        return seen_lately(incidents, now - self.interval) - self.false_silences

    @property
    def false_silences(self) -> set[str]:
        """Those that are only the end of a backfill."""
        return {incident_id for incident_id, is_news in self._silences.items() if not is_news}

    def _has_just_come_due(self, silence: Row, now: datetime, is_first_use: bool) -> bool:
        """A service's silence is raised on the hour. At any other time, old spans brought it."""
        if self.looked_at:
            return now.replace(minute=0, second=0, microsecond=0) > self.looked_at
        return not is_first_use or bool(now - silence["started_at"] <= _FIRST_SILENCE_NEWS)


def placed(
    incidents: Sequence[Row],
    alerts: Mapping[str, Alert],
    is_wanted: Callable[[Row], bool],
    store: str,
    now: datetime,
) -> dict[str, Alert]:
    """The alerts that begin or gain members. A newcomer joins the alert that its group has."""
    alert_of = {id_: alert for alert in alerts.values() for id_ in alert.members}
    changed: dict[str, Alert] = {}
    for row in filter(is_wanted, incidents):
        alert = alert_of.get(id_ := row["incident_id"])
        if alert and _is_returning_burst(row, alert):
            alert = changed.get(alert.key, alert)
            rest = {each: was for each, was in alert.members.items() if each != id_}
            changed[alert.key] = replace(alert, members=rest)
            del alert_of[id_]
    for group in grouped(incidents):
        arrivals = [row for row in group if row["incident_id"] not in alert_of and is_wanted(row)]
        live = [
            (row["kind"], alert)
            for row in group
            if (alert := alert_of.get(row["incident_id"]))
            and alert.standing != "over"
            and (alert.standing == "new" or alert.members[row["incident_id"]] != "over")
        ]
        # A burst cannot wait behind an alert that someone has already been paged for.
        bursts = [row for row in arrivals if row["kind"] == BURST] if live else []
        others = [row for row in arrivals if row["kind"] != BURST or not live]
        hosts = [alert for _, alert in live], [alert for kind, alert in live if kind == BURST]
        for rows, candidates in zip((others, bursts), hosts, strict=True):
            if not rows:
                continue
            if candidates:
                host = candidates[0]
            elif any(standing_of(row) != "acknowledged" for row in rows):
                key = alert_key(rows[0]["incident_id"], store)
                while key in alerts:  # the alert that it has left
                    key += "-2"
                host = Alert(key, now, {}, title=incident_heading(rows[0]))
            else:
                continue  # someone has seen to it already
            host = changed.get(host.key, host)
            members = host.members | dict.fromkeys((row["incident_id"] for row in rows), "new")
            changed[host.key] = replace(host, members=members)
    return changed


def _is_returning_burst(incident: Row, alert: Alert) -> bool:
    """Its alert has gone on without it and would page nobody, so it must start afresh."""
    is_back = alert.members[incident["incident_id"]] == "over" and standing_of(incident) == "open"
    return is_back and incident["kind"] == BURST and alert.standing == "open"
