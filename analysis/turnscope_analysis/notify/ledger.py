"""What one route has been told. It lives in the store, so restarts and rival servers share it.

A message is claimed by put-if-absent, sent, and then marked. So it goes twice only when a process
dies between the last two steps, and it is never lost.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from turnscope_ingest.storage import Files

_CLAIM = ".claim"
_CLAIM_SECONDS = 300  # after which its holder is taken for dead
_KEEP_SECONDS = 30 * 86_400


class Ledger:
    """An entry is named `<incident_id>.<event>`, and holds the incident's title."""

    def __init__(self, files: Files, route_key: str, unrecorded: dict[str, str]) -> None:
        """`unrecorded` has the entries that could not be written, as on a full disk. The caller
        keeps it from one look to the next, so that their messages are not sent again.
        """
        self._files, self._folder = files, f"notifications/{route_key}"
        self._unrecorded = unrecorded
        self._record()
        self._ages = {
            entry.name.rpartition("/")[2]: time.time() - entry.modified
            for entry in files.scan(self._folder)
        }
        self._events: dict[str, set[str]] = {}
        for name in (*self._ages, *unrecorded):
            incident_id, _, event = name.partition(".")
            if incident_id and _CLAIM not in event:
                self._events.setdefault(incident_id, set()).add(event)

    @property
    def incident_ids(self) -> set[str]:
        return set(self._events)

    def events(self, incident_id: str) -> set[str]:
        return self._events.get(incident_id, set())

    def title(self, incident_id: str) -> str:
        name = f"{incident_id}.{min(self.events(incident_id))}"
        if name in self._unrecorded:
            return self._unrecorded[name]
        return self._files.read(f"{self._folder}/{name}").decode(errors="replace")

    @contextmanager
    def claim(self, entries: Mapping[str, str]) -> Iterator[bool]:
        """Yield whether this process should send the message. If sending raises, drop `entries`."""
        first = next(iter(entries))
        claim = f"{first}{_CLAIM}0"
        while self._ages.get(claim, 0) > _CLAIM_SECONDS:
            claim += "0"  # deleting the dead claim could delete a rival's new one
        # Where nothing can be written, the risk of a rival's copy is better than no message.
        is_claimed = True
        with suppress(OSError):
            is_claimed = self._files.create(f"{self._folder}/{claim}", b"")
        if not is_claimed:
            yield False
            return
        try:
            is_unsent = not self._files.exists(f"{self._folder}/{first}")
            yield is_unsent
            self._unrecorded.update(entries if is_unsent else {})
            self._record()
        finally:
            if first not in self._unrecorded:  # else the claim holds rivals off for a while
                with suppress(OSError):
                    self._files.delete([f"{self._folder}/{claim}"])

    def tidy(self, current: set[str]) -> None:
        """Drop the entries of incidents that are long over, each incident's together."""
        young = {name.partition(".")[0] for name, age in self._ages.items() if age < _KEEP_SECONDS}
        old = [name for name in self._ages if name.partition(".")[0] not in young | current]
        if old:
            self._files.delete([f"{self._folder}/{name}" for name in old])

    def _record(self) -> None:
        with suppress(OSError):
            for name, title in list(self._unrecorded.items()):
                self._files.write(f"{self._folder}/{name}", title.encode())
                del self._unrecorded[name]
