"""Runs maintenance and notifications in a child process.

Their CPU time and memory then cannot delay an acknowledgement, and their crash loses nothing.
"""

import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from turnscope_core.errors import TurnscopeError
from turnscope_core.text import printable
from turnscope_ingest.receiver.footprint import shrink_process
from turnscope_ingest.receiver.logs import configure_logging, log

STOP = b"."
_MAX_BACKOFF_SECONDS = 30


class BackgroundJob(NamedTuple):
    name: str
    run: Callable[[], object]  # must pickle
    interval: float  # seconds from one start to the next
    runs_at_exit: bool = False


def work() -> None:
    """The child process. Its standard input gives the pickled jobs, and later `STOP`."""
    # Ctrl-C and service managers signal the whole group. The parent says when to stop.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    configure_logging()
    shrink_process()
    try:
        jobs: list[BackgroundJob] = pickle.load(sys.stdin.buffer)
    except EOFError:
        return  # the parent was killed
    stop = threading.Event()
    threads = [threading.Thread(target=_repeat, args=(job, stop)) for job in jobs]
    for thread in threads:
        thread.start()
    if sys.stdin.buffer.read(len(STOP)) != STOP:
        os._exit(1)  # the parent was killed, so leave no orphan
    stop.set()
    for thread in threads:
        thread.join()


def _repeat(job: BackgroundJob, stop: threading.Event) -> None:
    failures = 0
    while True:
        started, is_last = time.monotonic(), stop.is_set()
        if is_last and not job.runs_at_exit:
            return
        try:
            job.run()
            failures = 0
        except Exception as error:
            failures += 1
            is_bug = failures == 1 and not isinstance(error, TurnscopeError)
            log.error("%s failed: %s", job.name, printable(str(error)), exc_info=is_bug)
        if is_last:
            return
        backoff = min(2**failures - 1, _MAX_BACKOFF_SECONDS)
        stop.wait(max(job.interval - (time.monotonic() - started), backoff))
