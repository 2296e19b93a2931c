"""The maintainer's lock in a bucket: a chain of numbered objects, of which the last one counts.

Cloud Storage allows one change a second to an object, so none is ever rewritten. Taking, renewing
and releasing each create the next number, with put-if-absent. An empty object is a release.
"""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from turnscope_ingest.storage import Entry, Files

_NAME = re.compile(r".*/lease-(\d{12})")
_HELD, _RELEASED = b"held", b""
_POLL_SECONDS = 0.2
_KEPT_LINKS = 8  # older ones are deleted together, which is one request on S3


@contextmanager
def lease(files: Files, folder: str, seconds: float, timeout: float) -> Iterator[None]:
    """Anyone may take it once it has not been renewed for `seconds`. Raises TimeoutError."""
    number = _take(files, folder, seconds, timeout)
    released = threading.Event()

    def append(state: bytes) -> None:
        # If a rival has taken over, this number is its link, and we never get past it.
        nonlocal number
        with suppress(OSError):
            number += files.create(_link(folder, number + 1), state)

    def renew() -> None:
        while not released.wait(seconds / 3):
            append(_HELD)

    renewer = threading.Thread(target=renew, name="turnscope-lease", daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        append(_RELEASED)


def _take(files: Files, folder: str, seconds: float, timeout: float) -> int:
    deadline = time.monotonic() + timeout
    while True:
        found = ((_NAME.fullmatch(entry.name), entry) for entry in files.scan(folder))
        chain = {int(match[1]): entry for match, entry in found if match}
        last = max(chain, default=0)
        is_free = not chain or not chain[last].size or _age(chain[last]) > seconds
        if is_free and files.create(_link(folder, last + 1), _HELD):
            old = [entry.name for entry in chain.values() if _age(entry) > seconds]
            if len(old) > _KEPT_LINKS:
                with suppress(OSError):
                    files.delete(old)
            return last + 1
        if time.monotonic() >= deadline:
            raise TimeoutError
        time.sleep(_POLL_SECONDS)


def _link(folder: str, number: int) -> str:
    return f"{folder}/lease-{number:012d}"


def _age(entry: Entry) -> float:
    return time.time() - entry.modified
