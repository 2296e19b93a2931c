"""Keeps the process of the background jobs alive.

It is a plain subprocess: gRPC's threads do not survive a fork, and `multiprocessing` would add a
third interpreter to track its resources.
"""

import asyncio
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

from turnscope_ingest.receiver.background_jobs import STOP, BackgroundJob, work
from turnscope_ingest.receiver.logs import log

_RESTART_SECONDS = 2


async def supervise(jobs: Sequence[BackgroundJob], stop: asyncio.Event, grace: float) -> None:
    """Keep the child alive until `stop`, then give it `grace` seconds to finish."""
    command = [sys.executable, "-P", "-c", f"from {work.__module__} import work; work()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    while jobs and not stop.is_set():
        with subprocess.Popen(command, 0, stdin=subprocess.PIPE, env=environment) as child:
            try:
                await asyncio.to_thread(_tell, child, pickle.dumps(jobs))
                while child.poll() is None and not await _is_set_within(stop, 0.5):
                    pass
                if stop.is_set():
                    _tell(child, STOP)
                    with suppress(subprocess.TimeoutExpired):
                        await asyncio.to_thread(child.wait, grace)
                else:
                    log.error("Maintenance ended with code %s. Starting it again.", child.poll())
                    await _is_set_within(stop, _RESTART_SECONDS)
            finally:
                child.kill()  # safe at any moment: the store publishes all of a change or none


def _tell(child: "subprocess.Popen[bytes]", message: bytes) -> None:
    assert child.stdin
    with suppress(OSError):  # it has ended
        child.stdin.write(message)


async def _is_set_within(event: asyncio.Event, seconds: float) -> bool:
    try:
        return await asyncio.wait_for(event.wait(), seconds)
    except TimeoutError:
        return False
