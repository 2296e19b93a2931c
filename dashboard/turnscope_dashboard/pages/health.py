"""Data health: what limits the analysis of the store, as `turnscope doctor` finds it."""

from turnscope_analysis.doctor import diagnose
from turnscope_analysis.present.values import when, whole
from turnscope_dashboard import markup
from turnscope_dashboard.source import Source


def draw(source: Source) -> None:
    with source.snapshot() as snapshot:
        diagnosis, prices = diagnose(snapshot), snapshot.price_table
    severities = [finding.severity for finding in diagnosis.findings]
    since = f"since {when(diagnosis.since)} UTC" if diagnosis.since else ""
    markup.heading("Can these numbers be trusted?", f"Prices: {prices}." if prices else "")
    markup.stats(
        ("Problems", whole(severities.count("problem")), "make numbers wrong"),
        ("Limits", whole(severities.count("limit")), "leave some unknown"),
        ("Turns examined", whole(diagnosis.turns), since),
        ("Spans examined", whole(diagnosis.spans), since),
    )
    if set(severities) <= {"note"}:
        markup.notice("Nothing limits the analysis of these turns.", tone="good")
    if diagnosis.findings:
        markup.show("health", findings=diagnosis.findings)
