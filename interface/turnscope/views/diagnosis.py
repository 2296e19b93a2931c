"""The doctor's findings as text."""

from turnscope.output import terminal_width
from turnscope_analysis.doctor import Diagnosis, Finding
from turnscope_analysis.present.documents.terminal import wrapped
from turnscope_core.text import counted, printable


def diagnosis_text(diagnosis: Diagnosis) -> str:
    blocks = [_finding(finding) for finding in diagnosis.findings]
    if diagnosis.since:
        read = f"{counted(diagnosis.spans, 'span')} and {counted(diagnosis.turns, 'turn')}"
        until = f" until {diagnosis.until:%Y-%m-%d %H:%M}" if diagnosis.until else ""
        blocks.insert(0, f"Read {read} since {diagnosis.since:%Y-%m-%d %H:%M}{until} UTC.")
    if diagnosis.since and not diagnosis.spans and not diagnosis.turns:
        blocks.append("There is nothing in this period to examine.")
    elif all(finding.severity == "note" for finding in diagnosis.findings):
        blocks.append("Nothing limits the analysis.")
    return "\n\n".join(blocks)


def _finding(finding: Finding) -> str:
    where = f" in {finding.service}" if finding.service else ""
    details = [finding.effect, f"To fix it: {finding.remedy}"]
    if finding.example:
        details.append(f"Example: {finding.example}")
    heading = printable(f"{finding.severity.upper()}{where}: {finding.title}")
    return "\n".join(
        [heading, *(line for each in details for line in wrapped(each, terminal_width(), "  "))]
    )
