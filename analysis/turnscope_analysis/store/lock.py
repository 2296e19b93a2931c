"""Keeps maintainers from doing the same work twice. The manifest, not this, keeps them correct."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from turnscope_analysis.store.lease import lease
from turnscope_core.errors import TurnscopeError
from turnscope_ingest.storage import Files

LOCKS = "locks"
LEASE_SECONDS = 30.0


class BusyError(TurnscopeError):
    """Another process is maintaining the store."""


@contextmanager
def maintainer_lock(files: Files, timeout: float, folder: str = LOCKS) -> Iterator[None]:
    """Each `folder` is a lock of its own."""
    with ExitStack() as held:
        try:
            if files.root:
                (files.root / LOCKS).mkdir(exist_ok=True)
            held.enter_context(
                _locked(files.root / folder, timeout)
                if files.root
                else lease(files, folder, LEASE_SECONDS, timeout)
            )
        except TimeoutError:
            raise BusyError(
                f"Another process has been maintaining {files.location} for over {timeout:.0f} s. "
                "Let it finish, or stop it, and run this again."
            ) from None
        yield


@contextmanager
def _locked(folder: Path, timeout: float) -> Iterator[None]:
    """The system frees these locks when their process dies."""
    folder.mkdir(exist_ok=True)
    deadline = time.monotonic() + timeout
    with ExitStack() as held:
        # A waiter holds the queue, so a busy maintainer cannot take the lock straight back.
        with filelock.FileLock(folder / "queue", timeout):
            left = max(0.0, deadline - time.monotonic())
            held.enter_context(filelock.FileLock(folder / "maintainer", left))
        yield
