"""What the process of the background jobs tells the receiver about each job."""

import msgspec


class AgentTotals(msgspec.Struct, frozen=True, array_like=True):
    names: tuple[str, str, str]  # service, environment and agent
    is_late: bool
    amounts: dict[str, float]  # by measure


class OpenIncidents(msgspec.Struct, frozen=True, array_like=True):
    names: tuple[str, str, str]
    kind: str
    severity: str
    status: str
    is_late: bool  # only old spans show it
    count: int


class JobReport(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a run of a job may return."""

    discarded_spans: dict[str, int] | None = None  # after their acknowledgement, by reason
    detection_error: str | None = None  # spans are stored, but incidents are not updated
    totals: list[AgentTotals] | None = None
    open_incidents: list[OpenIncidents] | None = None


class JobStatus(msgspec.Struct, frozen=True, omit_defaults=True):
    has_succeeded: bool = False  # in this process
    failures: int = 0  # in a row
    error: str = ""  # the last of them
    stalled_seconds: float = 0  # since the run that is under way last made progress
    report: JobReport = JobReport()
