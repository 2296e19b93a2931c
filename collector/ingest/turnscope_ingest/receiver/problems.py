"""What is wrong with the receiver itself, for its health pages and its notification routes."""

from collections.abc import Iterator
from typing import NamedTuple

from turnscope_core.text import duration
from turnscope_ingest.receiver.supervisor import Supervisor

_FAILURES_IN_A_ROW = 2  # one may be a passing fault of the storage


class Problem(NamedTuple):
    summary: str  # anyone may read the health pages, so it names no path and no route
    detail: str = ""  # for the operator's own routes
    is_essential: bool = True  # spans or their incidents are held up


def backlog_problems(lag_seconds: float | None, most_seconds: float) -> Iterator[Problem]:
    if lag_seconds is not None and lag_seconds > most_seconds:
        yield Problem(
            f"Spans have been waiting for maintenance for {duration(lag_seconds * 1000)}."
        )


def job_problems(supervisor: Supervisor) -> Iterator[Problem]:
    if supervisor.fault:
        is_essential = any(job.is_essential for job in supervisor.jobs)
        yield Problem(f"Maintenance {supervisor.fault}, and is starting again.", "", is_essential)
    for job in supervisor.jobs:
        status = supervisor.statuses.get(job.name)
        if status and status.failures >= _FAILURES_IN_A_ROW:
            summary = f"{job.name} failed {status.failures} times in a row. The log says why."
            yield Problem(summary, status.error, job.is_essential)
        if status and status.report.detection_error:
            summary = "Incidents are not being updated. The log says why."
            yield Problem(summary, status.report.detection_error)
