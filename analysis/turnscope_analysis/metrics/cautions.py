"""What must stand beside the totals of the picked turns."""

from datetime import datetime

from turnscope_analysis.doctor import wrong_totals
from turnscope_analysis.metrics.filters import Filter
from turnscope_analysis.store import Snapshot

MOST_UNPRICED = 0.05  # With a larger share unpriced, the rest cannot speak for the whole cost.


def cautions(snapshot: Snapshot, chosen: Filter) -> list[str]:
    since, until = chosen.since or datetime.min, chosen.until or datetime.max
    found = wrong_totals(snapshot, since, until, agent=chosen.agent)
    return [text for service, text in found if chosen.service in (None, service)]


def expiry(snapshot: Snapshot, chosen: Filter) -> list[str]:
    """Return a warning if retention has deleted part of the period that was asked for."""
    through = snapshot.expired_through("turns")
    if through is None or chosen.since is None or chosen.since.date() > through:
        return []
    return [f"Retention has taken the days through {through}, so their turns are left out."]
