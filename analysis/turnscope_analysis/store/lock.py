"""Keeps maintainers from doing the same work twice. The manifest, not this, keeps them correct."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from turnscope_core.errors import TurnscopeError
from turnscope_ingest.storage import Files

LOCKS = "locks"
LEASE_SECONDS = 30.0
_LEASE = f"{LOCKS}/maintainer"


class BusyError(TurnscopeError):
    """Another process is maintaining the store."""


@contextmanager
def maintainer_lock(files: Files, timeout: float) -> Iterator[None]:
    with ExitStack() as held:
        try:
            held.enter_context(
                _locked(files.root, timeout) if files.root else _leased(files, timeout)
            )
        except TimeoutError:
            raise BusyError(
                f"Another process has been maintaining {files.location} for over {timeout:.0f} s. "
                "Let it finish, or stop it, and run this again."
            ) from None
        yield


@contextmanager
def _locked(root: Path, timeout: float) -> Iterator[None]:
    """The system frees these locks when their process dies."""
    (root / LOCKS).mkdir(exist_ok=True)
    deadline = time.monotonic() + timeout
    with ExitStack() as held:
        # A waiter holds the queue, so a busy maintainer cannot take the lock straight back.
        with filelock.FileLock(root / LOCKS / "queue", timeout):
            left = max(0.0, deadline - time.monotonic())
            held.enter_context(filelock.FileLock(root / _LEASE, left))
        yield


@contextmanager
def _leased(files: Files, timeout: float) -> Iterator[None]:
    """An object that its holder keeps rewriting, and that anyone may remove once that stops."""
    deadline = time.monotonic() + timeout
    while not files.create(_LEASE, b""):
        renewed = [entry.modified for entry in files.scan(LOCKS) if entry.name == _LEASE]
        if renewed and time.time() - renewed[0] > LEASE_SECONDS:
            files.delete([_LEASE])
        if time.monotonic() >= deadline:
            raise TimeoutError
        time.sleep(0.2)
    released = threading.Event()

    def renew() -> None:
        while not released.wait(LEASE_SECONDS / 3):
            with suppress(OSError):
                files.write(_LEASE, b"")

    renewer = threading.Thread(target=renew, name="turnscope-lease", daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        with suppress(OSError):
            files.delete([_LEASE])
