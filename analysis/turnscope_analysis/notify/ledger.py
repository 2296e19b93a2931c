"""What one route has been told. It lives in the store, so restarts and rival servers share it.

A message is claimed by put-if-absent, sent, and then marked. So it goes twice only when a process
dies between the last two steps, and it is never lost.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from turnscope_ingest.storage import Files

_CLAIM = ".claim"
_CLAIM_SECONDS = 300  # after which its holder is taken for dead
_KEEP_SECONDS = 30 * 86_400


class Ledger:
    """An entry is named `<incident_id>.<event>`, and holds the incident's title."""

    def __init__(self, files: Files, route_key: str) -> None:
        self._files, self._folder = files, f"notifications/{route_key}"
        self._ages = {
            entry.name.rpartition("/")[2]: time.time() - entry.modified
            for entry in files.scan(self._folder)
        }
        self._events: dict[str, set[str]] = {}
        for name in self._ages:
            incident_id, _, event = name.partition(".")
            if incident_id and _CLAIM not in event:
                self._events.setdefault(incident_id, set()).add(event)

    @property
    def incident_ids(self) -> set[str]:
        return set(self._events)

    def events(self, incident_id: str) -> set[str]:
        return self._events.get(incident_id, set())

    def title(self, incident_id: str) -> str:
        name = f"{self._folder}/{incident_id}.{min(self.events(incident_id))}"
        return self._files.read(name).decode(errors="replace")

    @contextmanager
    def claim(self, entries: Mapping[str, str]) -> Iterator[bool]:
        """Yield whether this process should send the message. If sending raises, drop `entries`."""
        first = next(iter(entries))
        claim = f"{first}{_CLAIM}0"
        while self._ages.get(claim, 0) > _CLAIM_SECONDS:
            claim += "0"  # deleting the dead claim could delete a rival's new one
        if not self._files.create(f"{self._folder}/{claim}", b""):
            yield False
            return
        try:
            is_unsent = not self._files.exists(f"{self._folder}/{first}")
            yield is_unsent
            for name, title in entries.items() if is_unsent else ():
                self._files.write(f"{self._folder}/{name}", title.encode())
        finally:
            self._files.delete([f"{self._folder}/{claim}"])

    def tidy(self, current: set[str]) -> None:
        """Drop the entries of incidents that are long over, each incident's together."""
        young = {name.partition(".")[0] for name, age in self._ages.items() if age < _KEEP_SECONDS}
        old = [name for name in self._ages if name.partition(".")[0] not in young | current]
        if old:
            self._files.delete([f"{self._folder}/{name}" for name in old])
