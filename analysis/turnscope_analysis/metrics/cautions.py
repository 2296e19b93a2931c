"""What must stand beside the totals of the picked turns."""

from datetime import datetime

from turnscope_analysis.doctor import double_counting
from turnscope_analysis.metrics.filters import Filter
from turnscope_analysis.store import Snapshot


def cautions(snapshot: Snapshot, chosen: Filter) -> list[str]:
    if chosen.agent is not None:  # the second record of a call is a turn with no agent
        return []
    found = double_counting(snapshot, chosen.since or datetime.min, chosen.until or datetime.max)
    return [text for service, text in found.items() if chosen.service in (None, service)]
