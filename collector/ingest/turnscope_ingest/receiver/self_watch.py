"""Looks at the receiver's own problems, in its own process: the other may be the problem."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from turnscope_core.errors import TurnscopeError
from turnscope_ingest.receiver.monitor import Monitor

_LOOK_SECONDS = 5
# A load balancer sends little to a receiver whose writes fail, so one failure counts for a while.
_FAILED_WRITE_SECONDS = 120


@contextmanager
def watching(
    monitor: Monitor, on_problems: Callable[[Sequence[str]], None] | None
) -> Iterator[None]:
    """Logs each problem that holds up spans, and hands them all to `on_problems`."""
    stop = threading.Event()

    def keep_looking() -> None:
        while not stop.wait(_LOOK_SECONDS):
            found = [each for each in monitor.problems(_FAILED_WRITE_SECONDS) if each.is_essential]
            if found:
                monitor.warn("behind", " ".join(each.summary for each in found))
            try:
                if on_problems:
                    on_problems([f"{each.summary} {each.detail}".strip() for each in found])
            except TurnscopeError as error:
                monitor.warn("routes", str(error))

    threading.Thread(target=keep_looking, name="turnscope-health", daemon=True).start()
    try:
        yield
    finally:
        stop.set()
