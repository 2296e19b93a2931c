"""Tells the routes when turnscope itself is behind, since a quiet pager would then mean nothing."""

import time
from collections.abc import Sequence

from turnscope_analysis.notify.delivery import DeliveryError, Message
from turnscope_analysis.notify.routes import Route

# A problem must last this long, and be gone this long, so that a restart is no news.
_BEGINS_AFTER_SECONDS, _ENDS_AFTER_SECONDS = 15, 60
_RETRY_SECONDS = 60


class HealthWatch:
    """Runs in the receiver and keeps its state in memory, because the store may be the problem."""

    def __init__(self, store: str, routes: Sequence[Route]) -> None:
        self._store, self._routes = store, routes
        self._told: set[str] = set()  # the keys of the routes that await the end
        self._has_problems, self._changed_at, self._retry_at = False, time.monotonic(), 0.0

    def __call__(self, problems: Sequence[str]) -> None:
        """Call it every few seconds, with a sentence for each problem."""
        now = time.monotonic()
        if bool(problems) != self._has_problems:
            self._has_problems, self._changed_at = bool(problems), now
        patience = _BEGINS_AFTER_SECONDS if problems else _ENDS_AFTER_SECONDS
        if now - self._changed_at < patience or now < self._retry_at:
            return
        failures = []
        for route in self._routes:
            if (route.key in self._told) != self._has_problems:
                try:
                    route.deliver(self._message(problems))
                    self._told ^= {route.key}
                except DeliveryError as error:
                    failures.append(str(error))
        if failures:
            self._retry_at = now + _RETRY_SECONDS
            raise DeliveryError(" ".join(failures))

    def _message(self, problems: Sequence[str]) -> Message:
        title = f"turnscope is behind on {self._store}"
        if not problems:
            return Message("good", f"Ended: {title}", ["It has caught up."], None)
        advice = (
            "Until this ends, incidents may be late or missing. See the log of turnscope serve."
        )
        return Message("critical", f"[critical] {title}", [*problems, advice], None)
