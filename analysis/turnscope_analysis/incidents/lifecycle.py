"""The sentences that tell how an incident recovered, and that it has come back."""

from turnscope_analysis.sql import Row


def recovery_sentence(finding: Row) -> str | None:
    if not finding["recovered_at"]:
        return None
    return f"It recovered at {finding['recovered_at']:%b %d %H:%M} UTC."


def regression_sentence(finding: Row) -> str | None:
    return "This is a regression." if finding["first_id"] else None
