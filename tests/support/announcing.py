"""Rows of `incidents` written by hand, and a watch to announce them."""

import pickle
from datetime import datetime

from turnscope_analysis import catalog
from turnscope_analysis.notify import IncidentWatch
from turnscope_core.settings import Settings

NOW = datetime(2026, 3, 2, 12)


def incident(incident_id="a1", **columns):
    return dict.fromkeys(column.name for column in catalog.table("incidents").columns) | {
        "incident_id": incident_id,
        "group_id": incident_id,
        "severity": "warning",
        "status": "open",
        "kind": "runaway_loop",
        "service": "shop",
        "agent": "support",
        "title": "Loop",
        "summary": "It loops.",
        "next_step": "Stop it.",
        "is_ongoing": True,
        "started_at": NOW,
        "ended_at": NOW,
        "example_turn_id": "f00d",
        **columns,
    }


def burst(dollars, incident_id="b1", **columns):
    own = {"kind": "spend_burst", "title": "Burst", "severity": "critical", "cost_usd": dollars}
    return incident(incident_id, **own | columns)


def muted(**columns):
    mute = {"muted_at": NOW, "muted_by": "ana", "muted_until": None, "mute_reason": "load test"}
    return incident(**mute | columns)


def watch_of(routes, store="store"):
    return IncidentWatch.configured(store, Settings({"notify": {"routes": routes}}))


def ranked(*incidents):
    return [row | {"rank": rank} for rank, row in enumerate(incidents, 1)]


def announce(routes, *incidents, now=NOW):
    """Each time as a process that has just started."""
    pickle.loads(pickle.dumps(watch_of(routes))).announce(ranked(*incidents), now)
