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
from contextlib import suppress
from typing import BinaryIO, NamedTuple

import msgspec

from turnscope_core.errors import TurnscopeError
from turnscope_core.text import printable
from turnscope_ingest.receiver.footprint import shrink_process
from turnscope_ingest.receiver.job_status import JobReport, JobStatus
from turnscope_ingest.receiver.logs import configure_logging, log

STOP = b"."
_MAX_BACKOFF_SECONDS = 30
_REPORT_SECONDS = 1
_progress_at: dict[str, float] = {}  # by the name of each job that is running now


class BackgroundJob(NamedTuple):
    """Its callables must pickle."""

    name: str
    run: Callable[[], JobReport | None]
    interval: float  # seconds from one start to the next
    at_exit: Callable[[], None] | None = None
    is_essential: bool = False  # the receiver is not ready while it fails


def report_progress() -> None:
    """A job calls this during long work, so that it is not taken to hang."""
    _progress_at[threading.current_thread().name] = time.monotonic()


def work() -> None:
    """The child process. Its standard input gives the pickled jobs, and later `STOP`.

    Its standard output has a line each second, with the status of every job.
    """
    # Ctrl-C and service managers signal the whole group. The parent says when to stop.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    configure_logging()
    statuses: dict[str, JobStatus] = {}
    reports = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # so that nothing that a library prints is taken for a report
    threading.Thread(target=_keep_reporting, args=(statuses, reports), daemon=True).start()
    shrink_process()
    try:
        jobs: list[BackgroundJob] = pickle.load(sys.stdin.buffer)
    except EOFError:
        return  # the parent was killed
    stop = threading.Event()
    threads = [
        threading.Thread(target=_repeat, args=(job, statuses, stop), name=job.name) for job in jobs
    ]
    for thread in threads:
        thread.start()
    if sys.stdin.buffer.read(len(STOP)) != STOP:
        os._exit(1)  # the parent was killed, so leave no orphan
    stop.set()
    for thread in threads:
        thread.join()


def _keep_reporting(statuses: dict[str, JobStatus], reports: BinaryIO) -> None:
    with suppress(OSError):  # the parent has gone
        while True:
            now, current = time.monotonic(), statuses.copy()
            for name, at in _progress_at.copy().items():
                status = current.get(name, JobStatus())
                current[name] = msgspec.structs.replace(status, stalled_seconds=now - at)
            reports.write(msgspec.json.encode(current) + b"\n")
            time.sleep(_REPORT_SECONDS)


def _repeat(job: BackgroundJob, statuses: dict[str, JobStatus], stop: threading.Event) -> None:
    status = JobStatus()
    while not stop.is_set():
        started = time.monotonic()
        status = statuses[job.name] = _attempt(job.name, job.run, status)
        backoff = min(2**status.failures - 1, _MAX_BACKOFF_SECONDS)
        stop.wait(max(job.interval - (time.monotonic() - started), backoff))
    if job.at_exit:
        _attempt(job.name, job.at_exit, status)


def _attempt(name: str, run: Callable[[], JobReport | None], before: JobStatus) -> JobStatus:
    report_progress()
    try:
        report = run()
    except Exception as error:
        is_bug = not before.failures and not isinstance(error, TurnscopeError)
        log.error("%s failed: %s", name, printable(str(error)), exc_info=is_bug)
        return msgspec.structs.replace(before, failures=before.failures + 1, error=str(error))
    finally:
        del _progress_at[name]
    return JobStatus(has_succeeded=True, report=report or before.report)
