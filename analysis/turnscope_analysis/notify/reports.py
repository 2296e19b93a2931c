"""A report as one short message for each route."""

from collections.abc import Sequence
from dataclasses import replace

from turnscope_analysis.incidents import SEVERITIES
from turnscope_analysis.metrics.grouping import COLUMNS
from turnscope_analysis.notify.message import DeliveryError, Message, alert_key
from turnscope_analysis.notify.routes import Route
from turnscope_analysis.present.wording import incident_heading
from turnscope_analysis.report import wording
from turnscope_analysis.report.build import Report
from turnscope_analysis.report.incident_sections import grouped, next_step_line
from turnscope_analysis.report.settings import ReportSettings

_MOST_INCIDENTS = 5


def send_report(report: Report, store: str, routes: Sequence[Route], links: ReportSettings) -> None:
    """Send a report's summary. Every route is tried before a failure is raised."""
    failures = []
    for route in routes:
        try:
            route.deliver(_message(report, store, route, links))
        except DeliveryError as error:
            failures.append(str(error))
    if failures:
        raise DeliveryError("\n".join(failures))


def _address(report: Report) -> dict[str, str]:
    """Return the dashboard's URL parameters that select the report's turns."""
    chosen, period = report.chosen, report.period
    values = {"since": period.since.isoformat(), "until": period.until.isoformat()}
    values |= {name: value for name in COLUMNS if (value := getattr(chosen, name)) is not None}
    return values | ({"label": "=".join(chosen.label)} if chosen.label else {})


def _message(report: Report, store: str, route: Route, links: ReportSettings) -> Message:
    report = replace(
        report,
        incidents=list(filter(route.covers, report.incidents)),
        services=list(filter(route.covers, report.services)),
    )
    lines = [wording.headline(report)]
    if route.covers_all:  # else they would tell of other teams' services
        lines.append(wording.totals(report))
    groups = grouped(report.incidents)
    for number, (lead, *_) in enumerate(groups[:_MOST_INCIDENTS], 1):
        heading = f"{number}. [{lead['severity']}] {incident_heading(lead)}"
        lines += ["", heading, lead["summary"], next_step_line(lead)]
    if groups[_MOST_INCIDENTS:]:
        lines += ["", f"{len(groups) - _MOST_INCIDENTS} more are in the full report."]
    if route.covers_all:
        lines += wording.notes(report)
    severities = [row["severity"] for row in report.incidents]
    tone = max(severities, key=SEVERITIES.index, default="good")
    title = ", ".join(filter(None, [wording.title(report), route.scope]))
    return Message(
        "report",
        "critical" if report.status == "no_data" else tone,
        title,
        lines,
        links.link("", **_address(report)),
        alert_key("report", f"{store} {title}"),  # so that a second run opens no second alert
    )
