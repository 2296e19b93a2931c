"""What the receiver tells its operator: counters, health, and a log that cannot flood."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from turnscope_core.errors import TurnscopeError
from turnscope_core.text import printable
from turnscope_ingest.receiver.logs import log
from turnscope_ingest.receiver.rejections import Reason, Rejection
from turnscope_ingest.storage import Entry

Backlog = Callable[[], Sequence[Entry]]  # the inbox files that maintenance has not taken yet

_REPEAT_LOG_SECONDS = 60
_BACKLOG_FRESH_SECONDS = 0.5
# A load balancer sends nothing to an unhealthy receiver, so no write would ever clear the state.
_UNHEALTHY_SECONDS = 10
_COUNTERS = {
    "accepted_spans": "Spans written to the store and acknowledged, resent ones included.",
    "rejected_spans": "Spans refused in requests that were otherwise accepted.",
    "discarded_requests": "Requests of logs or metrics, which are accepted and not kept.",
}
_GAUGES = {
    "backlog_files": "Inbox files that await maintenance.",
    "backlog_bytes": "The size of the inbox files that await maintenance.",
    "lag_seconds": "The age of the oldest inbox file that awaits maintenance.",
}


class Monitor(Collector):
    """Safe to share between threads."""

    def __init__(self, backlog: Backlog) -> None:
        self._list_backlog = backlog
        self._backlog: Sequence[Entry] | None = None
        self._listed_at = self._failed_at = float("-inf")
        self._counts: Counter[str] = Counter()
        self._rejections: Counter[Reason] = Counter()
        self._logged_at: dict[str, float] = {}
        self._counting, self._listing = threading.Lock(), threading.Lock()
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self.acknowledgements = Histogram(
            "turnscope_acknowledgement_seconds",
            "From a whole body to its spans on disk.",
            registry=self._registry,
        )

    def stored(self, accepted: int, rejected: int, why: str) -> None:
        with self._counting:
            self._counts.update(accepted_spans=accepted, rejected_spans=rejected)
        if accepted:
            self._failed_at = float("-inf")
        if rejected:
            self.warn("spans", f"Refused spans: {why}.")

    def discarded(self) -> None:
        with self._counting:
            self._counts["discarded_requests"] += 1

    def rejected(self, rejection: Rejection) -> None:
        with self._counting:
            self._rejections[rejection.reason] += 1
        if rejection.reason is Reason.STORAGE:
            self._failed_at = time.monotonic()
        self.warn(rejection.reason.label, f"Refused a request: {rejection}")

    def warn(self, topic: str, message: str) -> None:
        """At most one line a minute for each topic."""
        now = time.monotonic()
        if now - self._logged_at.get(topic, float("-inf")) >= _REPEAT_LOG_SECONDS:
            self._logged_at[topic] = now
            log.warning(printable(message))

    def health(self) -> dict[str, Any]:
        """May list the inbox, so call it off the event loop."""
        is_failing = time.monotonic() - self._failed_at < _UNHEALTHY_SECONDS
        with self._counting:
            counts = {name: self._counts[name] for name in _COUNTERS}
            counts["rejected_requests"] = self._rejections.total()
        return {"status": "cannot_write" if is_failing else "ok", **counts, **self._gauges()}

    def metrics(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        health = self.health()
        for name, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"turnscope_{name}", meaning, health[name])
        rejections = CounterMetricFamily(
            "turnscope_rejected_requests", "Requests refused whole.", labels=["reason"]
        )
        for reason in Reason:
            rejections.add_metric([reason.label], self._rejections[reason])
        yield rejections
        for name, meaning in _GAUGES.items():
            if health[name] is not None:
                yield GaugeMetricFamily(f"turnscope_{name}", meaning, health[name])

    def _gauges(self) -> dict[str, float | None]:
        # Only one caller lists. The others take the last result rather than queue behind it.
        is_stale = time.monotonic() - self._listed_at > _BACKLOG_FRESH_SECONDS
        if is_stale and self._listing.acquire(blocking=False):
            try:
                self._backlog = self._list_backlog()
            except (OSError, TurnscopeError) as error:
                self._backlog = None
                self.warn("backlog", f"Cannot measure the backlog: {error}")
            finally:
                self._listed_at = time.monotonic()
                self._listing.release()
        if (backlog := self._backlog) is None:
            return dict.fromkeys(_GAUGES)
        ages = (time.time() - entry.modified for entry in backlog)
        return {
            "backlog_files": len(backlog),
            "backlog_bytes": sum(entry.size for entry in backlog),
            "lag_seconds": round(max([0.0, *ages]), 3),
        }
