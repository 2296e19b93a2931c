"""Keeps the process of the background jobs alive, and restarts it when it hangs.

It is a plain subprocess: gRPC's threads do not survive a fork, and `multiprocessing` would add a
third interpreter to track its resources.
"""

import asyncio
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from turnscope_ingest.receiver.background_jobs import STOP, BackgroundJob, work
from turnscope_ingest.receiver.job_status import JobStatus
from turnscope_ingest.receiver.logs import log

_RESTART_SECONDS = 2
_POLL_SECONDS = 0.5
_SILENT_SECONDS = 30  # it reports every second, so by then it has been stopped or has frozen
# A job may go this long without progress. The limit doubles each time that it is passed, so that
# a step which is only slow finishes in the end.
_STALLED_SECONDS = 180


class Supervisor:
    def __init__(self, jobs: Sequence[BackgroundJob]) -> None:
        self.jobs = jobs
        self.statuses: dict[str, JobStatus] = {}  # as last reported
        self.fault: str | None = None  # why the last child ended, until the next has recovered
        self._stall_limit: float = _STALLED_SECONDS
        # Counted in polls, not by the clock, so that a machine that was suspended is no fault.
        self._silent_polls = 0

    async def run(self, stop: asyncio.Event, grace: float) -> None:
        """Keep the child alive until `stop`, then give it `grace` seconds to finish."""
        command = [sys.executable, "-P", "-c", f"from {work.__module__} import work; work()"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        pipe = subprocess.PIPE
        while self.jobs and not stop.is_set():
            with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as child:
                listener = threading.Thread(target=self._listen, args=(child,), daemon=True)
                try:
                    listener.start()
                    await asyncio.to_thread(_tell, child, pickle.dumps(self.jobs))
                    fault = await self._watch(child, stop)
                    if not fault:
                        _tell(child, STOP)
                        with suppress(subprocess.TimeoutExpired):
                            await asyncio.to_thread(child.wait, grace)
                finally:
                    child.kill()  # safe at any moment: the store publishes all of a change or none
                    await asyncio.to_thread(listener.join)
                    with suppress(OSError):  # closing flushes what it could not be told
                        assert child.stdin
                        child.stdin.close()
            if fault:
                self.fault, self.statuses = fault, {}
                log.error("Maintenance %s. Starting it again.", fault)
                await _is_set_within(stop, _RESTART_SECONDS)

    async def _watch(self, child: "subprocess.Popen[bytes]", stop: asyncio.Event) -> str | None:
        """What went wrong, or None when it is time to stop."""
        self._silent_polls = 0
        while not await _is_set_within(stop, _POLL_SECONDS):
            self._silent_polls += 1
            if child.poll() is not None:
                return f"ended with code {child.returncode}"
            if self._silent_polls * _POLL_SECONDS > _SILENT_SECONDS:
                return f"did not answer for {_SILENT_SECONDS} s"
            if any(each.stalled_seconds > self._stall_limit for each in self.statuses.values()):
                self._stall_limit *= 2
                return f"made no progress for {self._stall_limit / 2:.0f} s"
        return None

    def _listen(self, child: "subprocess.Popen[bytes]") -> None:
        assert child.stdout
        essential = [job.name for job in self.jobs if job.is_essential]
        for line in child.stdout:
            with suppress(msgspec.DecodeError):  # it was killed in the middle of a line
                self.statuses = msgspec.json.decode(line, type=dict[str, JobStatus])
                self._silent_polls = 0
                if all(self.statuses.get(name, JobStatus()).has_succeeded for name in essential):
                    self.fault = None


def _tell(child: "subprocess.Popen[bytes]", message: bytes) -> None:
    assert child.stdin
    with suppress(OSError):  # it has ended
        child.stdin.write(message)
        child.stdin.flush()


async def _is_set_within(event: asyncio.Event, seconds: float) -> bool:
    try:
        return await asyncio.wait_for(event.wait(), seconds)
    except TimeoutError:
        return False
