"""Runs maintenance and notifications in a child process.

Their CPU time and memory then cannot delay an acknowledgement, and their crash loses nothing.
"""

import asyncio
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import NamedTuple

from turnscope_collector.errors import TurnscopeError
from turnscope_collector.receiver.footprint import shrink_process
from turnscope_collector.text import printable

_log = logging.getLogger("turnscope.serve")
_RESTART_SECONDS = 2
_MAX_BACKOFF_SECONDS = 30


class Chore(NamedTuple):
    name: str
    run: Callable[[], object]  # must pickle
    interval: float  # seconds from one start to the next
    runs_at_exit: bool = False


def configure_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%SZ")
    logging.Formatter.converter = time.gmtime
    logging.getLogger("turnscope").setLevel(logging.INFO)


async def supervise(chores: Sequence[Chore], stop: asyncio.Event, grace: float) -> None:
    """Keep the child alive until `stop`, then give it `grace` seconds to finish."""
    context = multiprocessing.get_context("spawn")  # gRPC's threads do not survive a fork
    while chores and not stop.is_set():
        theirs, ours = context.Pipe(duplex=False)
        child = context.Process(target=_work, args=(chores, theirs), name="turnscope chores")
        child.start()
        try:
            while child.is_alive() and not await _is_set_within(stop, 0.5):
                pass
            if not stop.is_set():
                _log.error("Maintenance ended with code %s. Starting it again.", child.exitcode)
                await _is_set_within(stop, _RESTART_SECONDS)
                continue
            ours.send(None)
            await asyncio.to_thread(child.join, grace)
        finally:
            child.kill()  # safe at any moment: the store publishes all of a change or none
            child.join()
            ours.close()
            theirs.close()


async def _is_set_within(event: asyncio.Event, seconds: float) -> bool:
    try:
        return await asyncio.wait_for(event.wait(), seconds)
    except TimeoutError:
        return False


def _work(chores: Sequence[Chore], parent: Connection) -> None:
    # Ctrl-C and service managers signal the whole group. The parent says when to stop.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    configure_logging()
    shrink_process()
    stop = threading.Event()
    threads = [threading.Thread(target=_repeat, args=(chore, stop)) for chore in chores]
    for thread in threads:
        thread.start()
    try:
        parent.recv()
    except EOFError:
        os._exit(1)  # the parent was killed, so leave no orphan
    stop.set()
    for thread in threads:
        thread.join()


def _repeat(chore: Chore, stop: threading.Event) -> None:
    failures = 0
    while True:
        started, is_last = time.monotonic(), stop.is_set()
        if is_last and not chore.runs_at_exit:
            return
        try:
            chore.run()
            failures = 0
        except Exception as error:
            failures += 1
            is_bug = failures == 1 and not isinstance(error, TurnscopeError)
            _log.error("%s failed: %s", chore.name, printable(str(error)), exc_info=is_bug)
        if is_last:
            return
        backoff = min(2**failures - 1, _MAX_BACKOFF_SECONDS)
        stop.wait(max(chore.interval - (time.monotonic() - started), backoff))
