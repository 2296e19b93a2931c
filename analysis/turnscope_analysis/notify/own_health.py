"""Tells the routes when turnscope itself is behind, since a quiet pager would then mean nothing."""

import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress

from turnscope_analysis.notify.ledger import FOLDER
from turnscope_analysis.notify.message import DeliveryError, Message, alert_key
from turnscope_analysis.notify.routes import Route
from turnscope_ingest.storage import Files

# A problem must last this long, and be gone this long, so that a restart is no news.
_BEGINS_AFTER_SECONDS, _ENDS_AFTER_SECONDS = 15, 60
_RETRY_SECONDS = 60
_MARKS = f"{FOLDER}/health"
# A server that is behind renews its marks. One that has not done so for a while has gone.
_RENEW_SECONDS, _GONE_SECONDS = 30, 120
_IDLE_SECONDS = 600  # between a healthy server's looks for marks that another has left


class HealthWatch:
    """Runs in the receiver. A store's servers share one alert, which ends when none is behind.

    It works from memory, because the store may be the problem. As far as it can, it also leaves a
    mark there for each route that awaits the end, which a rival or a successor can then send.
    """

    def __init__(self, files: Files, routes: Sequence[Route]) -> None:
        self._files, self._routes = files, {route.key: route for route in routes}
        self._id = os.urandom(8).hex()
        self._told: set[str] = set()  # the keys of the routes that await the end
        self._has_problems, self._changed_at, self._next_look = False, time.monotonic(), 0.0

    def __call__(self, problems: Sequence[str]) -> None:
        """Call it every few seconds, with a sentence for each problem."""
        now = time.monotonic()
        if bool(problems) != self._has_problems:
            self._has_problems, self._changed_at, self._next_look = bool(problems), now, 0
        patience = _BEGINS_AFTER_SECONDS if problems else _ENDS_AFTER_SECONDS
        if now - self._changed_at < patience or now < self._next_look:
            return
        marks, failures = self._others_marks(), []
        for key, route in self._routes.items():
            try:
                self._tell(route, problems, {n: age for n, age in marks.items() if key in n})
            except DeliveryError as error:
                failures.append(str(error))
        pause = _RENEW_SECONDS if problems or marks else _IDLE_SECONDS
        self._next_look = now + (_RETRY_SECONDS if failures else pause)
        if failures:
            raise DeliveryError(" ".join(failures))

    def _tell(self, route: Route, problems: Sequence[str], others: dict[str, float]) -> None:
        own = f"{_MARKS}/{route.key}.{self._id}"
        is_another_behind = min(others.values(), default=math.inf) < _GONE_SECONDS
        is_told = route.key in self._told
        if problems:
            if not (is_told or is_another_behind):
                route.deliver(self._message(problems))
            self._told.add(route.key)
            with suppress(OSError):
                self._files.write(own, b"")
        elif is_told or others:
            if not is_another_behind:
                route.deliver(self._message(problems))
            self._told.discard(route.key)
            with suppress(OSError):
                self._files.delete([own] if is_another_behind else [own, *others])

    def _others_marks(self) -> dict[str, float]:
        """Their ages in seconds, by name."""
        try:
            marks = [each for each in self._files.scan(_MARKS) if self._id not in each.name]
        except OSError:
            return {}
        ours = (each for each in marks if any(key in each.name for key in self._routes))
        return {each.name: time.time() - each.modified for each in ours}

    def _message(self, problems: Sequence[str]) -> Message:
        store = self._files.location
        title, key = f"turnscope is behind on {store}", alert_key("health", store)
        if not problems:
            title, lines = f"Ended: {title}", ["It has caught up."]
            return Message(
                "caught_up", "good", title, lines, None, key, "close", needs_own_key=True
            )
        advice = (
            "Until this ends, incidents may be late or missing. See the log of turnscope serve."
        )
        title, lines = f"[critical] {title}", [*problems, advice]
        return Message("behind", "critical", title, lines, None, key, needs_own_key=True)
