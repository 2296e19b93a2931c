"""`turnscope report`: a day's anomalies."""

import click

from turnscope.options import reading_store_options
from turnscope.output import fail_if_any
from turnscope.selection import (
    chosen_zone,
    filter_options,
    period_option,
    show_command,
    timezone_option,
)
from turnscope.views.documents import document_options, write_document
from turnscope_analysis import notify
from turnscope_analysis.incidents import KINDS, SEVERITIES
from turnscope_analysis.metrics import Filter
from turnscope_analysis.notify.routes import URL_VARIABLE
from turnscope_analysis.periods import parse_period
from turnscope_analysis.pipeline import open_snapshot
from turnscope_analysis.report.build import Report, build_report
from turnscope_analysis.report.settings import ReportSettings
from turnscope_analysis.report.wording import report_document, report_values
from turnscope_core.errors import TurnscopeError
from turnscope_core.settings import Settings


@click.command("report")
@period_option("yesterday")
@timezone_option
@filter_options()
@click.option(
    "--by",
    multiple=True,
    metavar="NAME",
    help="Group by service, environment, agent, release or label:KEY. Repeat it for more.",
)
@document_options
@click.option(
    "--fail-on",
    multiple=True,
    metavar="SEVERITY|KIND",
    type=click.Choice([*SEVERITIES, "no_data", *KINDS]),
    help="Exit with 3 on an incident of this kind, or of at least this severity (info, warning, "
    "critical). No data counts as critical.",
)
@click.option("--notify", "notifies", is_flag=True, help="Send a summary to the [notify] routes.")
@reading_store_options
def command(
    when: str,
    timezone: str | None,
    chosen: Filter,
    by: tuple[str, ...],
    format_: str | None,
    output: str | None,
    fail_on: tuple[str, ...],
    notifies: bool,
    store: str,
    settings: Settings,
) -> None:
    """Report a day's incidents with their causes and dollars, then the day against its baseline.

    \b
        turnscope report --timezone Europe/Berlin -o report.html --notify
        turnscope report --month 2027-01 --label tenant=acme --by agent
    """
    section = settings.section("report", ReportSettings)
    period = parse_period(when, chosen_zone(timezone, settings))
    routes = notify.load_routes(settings, "report") if notifies else []
    if notifies and not routes:
        raise TurnscopeError(
            f"--notify has nowhere to send the report. Set ${URL_VARIABLE}, or add a "
            "[[notify.routes]] table to turnscope.toml."
        )
    with open_snapshot(store, settings) as snapshot:
        report = build_report(snapshot, period, chosen, tuple(dict.fromkeys(by)))
    document = report_document(report, show_command(store, settings), section)
    write_document(document, report_values(report), format_, output)
    notify.send_report(report, snapshot.location, routes, section)
    met = _conditions_met(report)
    fail_if_any([f"--fail-on {condition} matches" for condition in fail_on if condition in met])


def _conditions_met(report: Report) -> set[str]:
    met = {"no_data", *SEVERITIES} if report.status == "no_data" else set()
    for incident in report.incidents:
        met |= {incident["kind"], *SEVERITIES[: SEVERITIES.index(incident["severity"]) + 1]}
    return met
