"""`turnscope doctor`: what limits the analysis, and which setting mends it."""

import click

from turnscope.options import reading_store_options
from turnscope_collector.settings import Settings


@click.command("doctor")
@click.option(
    "--days",
    type=click.IntRange(1, 36_500),
    default=7,
    show_default=True,
    help="How far to look back from the newest span.",
)
@click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text")
@click.option("--strict", is_flag=True, help="Exit with 1 when a fault makes numbers wrong.")
@reading_store_options
def command(days: int, format_: str, strict: bool, store: str, settings: Settings) -> None:
    """Say what in the instrumentation limits the analysis, and which setting mends it.

    It first checks every section of the settings file.

    \b
        turnscope doctor --days 30
    """
    from turnscope.settings_check import check_settings
    from turnscope.views.diagnosis import diagnosis_json, diagnosis_text
    from turnscope_analysis.doctor import diagnose
    from turnscope_analysis.store import open_snapshot

    check_settings(settings)
    with open_snapshot(store, settings) as snapshot:
        diagnosis = diagnose(snapshot, days)
    click.echo((diagnosis_json if format_ == "json" else diagnosis_text)(diagnosis))
    if strict and any(finding.severity == "problem" for finding in diagnosis.findings):
        raise SystemExit(1)
