"""Incidents in brief, for a terminal."""

from collections.abc import Sequence

from turnscope_analysis.incidents.queries import Row
from turnscope_analysis.report.incident_words import IncidentWriter, ShowCommand, plain_show
from turnscope_analysis.report.render.terminal import blocks_text


def incidents_text(
    incidents: Sequence[Row], show: ShowCommand | None = None, room: int | None = None
) -> str:
    """`incidents` are rows of the table. `show` gives the command that opens a turn."""
    sections = list(IncidentWriter(show or plain_show).sections(incidents))
    return blocks_text(sections, room) if sections else "No incidents."
