"""chatomon's TurnReport, read by its published format. chatomon is never imported."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

import msgspec

from turnscope_core import chatomon

_OUTCOMES = {
    **dict.fromkeys(("answered", "orbital_response"), "answered"),
    **dict.fromkeys(("blocked", "guided_refusal", "fallback_refusal"), "refused"),
}
_ABORTS = {
    "CancelledError": "cancelled",
    "LlmCallsLimitExceededError": "budget_exceeded",
    # chatomon says this of a pause and of a callback's reply too. ADK's spans may know which.
    "RuntimeError": None,
}


# Only labels are read. Messages, drafts, guidance and error texts never are.
class Result(msgspec.Struct):
    name: str
    action: str
    reason: str | None = None
    escalate: bool = False
    duration_ms: float = 0.0
    error_type: str | None = None


class _Attempt(msgspec.Struct):
    results: list[Result] = []
    decision: str | None = None


class Report(msgspec.Struct):
    turn_id: str
    started_at: datetime
    duration_ms: float
    final_action: str
    conversation_id: str | None = None
    atom_name: str | None = None
    error_type: str | None = None
    input: list[Result] = []
    output: list[_Attempt | list[Result]] = []  # bare lists in older revisions


def read_report(report: Any) -> Report:
    if isinstance(report, str | bytes):
        return msgspec.json.decode(report, type=Report)
    values = report if isinstance(report, Mapping) else report.model_dump(mode="json")
    return msgspec.convert(values, Report)


def outcome_of(report: Report) -> str | None:
    if report.final_action == "aborted" and report.error_type:
        return _ABORTS.get(report.error_type, "failed")
    return _OUTCOMES.get(report.final_action)


def checks_of(report: Report) -> Iterator[tuple[Result, dict[str, Any]]]:
    chains: list[tuple[int | None, list[Result], bool]] = [(None, report.input, False)]
    for draft, attempt in enumerate(report.output, 1):
        if isinstance(attempt, list):
            chains.append((draft, attempt, draft < len(report.output)))
        else:
            chains.append((draft, attempt.results, attempt.decision == "regenerate"))
    for number, results, is_sent_back in chains:
        for result in results:
            verdict = chatomon.verdict(result.action, result.escalate)
            yield (
                result,
                {
                    "check_name": result.name,
                    "stage": "output" if number else "input",
                    "verdict": "regenerate" if is_sent_back and verdict == "block" else verdict,
                    "reason": result.reason,
                    "draft": number,
                    "status": chatomon.status(result.error_type),
                    "error_type": result.error_type,
                },
            )
