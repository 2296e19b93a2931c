"""Keeps an incident's id once it has been published, however later data moves the incident.

The models propose an id, from what an incident is about and the day on which it began. Late spans,
retention or new settings can move that day, so a finding takes the id of the published incident
that it continues.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from hashlib import md5

# More data can move a short change to a neighbouring hour.
_DRIFT, _BRIEF_DRIFT = timedelta(hours=2), timedelta(minutes=5)


@dataclass(frozen=True)
class Identity:
    incident_id: str
    # Hashes, so that no name outlives its turns. The first says what the incident is about. Any
    # others follow an incident whose names changed, as when a running turn's root span arrives.
    keys: list[str]
    first_hour: datetime
    last_hour: datetime
    is_listed: bool = True  # an incident that has lapsed or is muted keeps its id for its return
    is_brief: bool = False  # its bounds are then exact times, not hours


def assign_ids(
    found: Sequence[Identity], published: Sequence[Identity]
) -> tuple[dict[str, str], list[Identity]]:
    """The final id for each proposed one, and the identities to keep for the next time."""
    ids: dict[str, str] = {}
    unclaimed = {each.incident_id: each for each in published}
    for _, proposed, earlier in sorted(_matches(found, published)):
        if proposed not in ids and earlier in unclaimed:
            ids[proposed] = unclaimed.pop(earlier).incident_id
    taken = set(ids.values())
    for each in found:
        if each.incident_id not in ids:
            new_id = each.incident_id
            while new_id in taken:
                new_id = md5(new_id.encode(), usedforsecurity=False).hexdigest()[:16]
            ids[each.incident_id] = new_id
            taken.add(new_id)
            unclaimed.pop(new_id, None)
    listed = [replace(each, incident_id=ids[each.incident_id]) for each in found]
    return ids, listed + [replace(each, is_listed=False) for each in unclaimed.values()]


def _matches(
    found: Sequence[Identity], published: Sequence[Identity]
) -> Iterator[tuple[tuple[object, ...], str, str]]:
    """Each finding and published incident that may be the same, behind a key that sorts best first.

    When two incidents merge, the later keeps its id, since that is the one people are working on.
    When one splits, the part that proposes its id keeps it, or else the part that overlaps it most.
    """
    by_key = defaultdict(list)
    for earlier in published:
        for key in earlier.keys if earlier.is_listed else earlier.keys[:1]:
            by_key[key].append(earlier)
    for each in found:
        for strength, key in enumerate(each.keys):
            for earlier in by_key[key]:
                gap = max(each.first_hour, earlier.first_hour) - min(
                    each.last_hour, earlier.last_hour
                )
                if gap <= (_BRIEF_DRIFT if each.is_brief else _DRIFT):
                    is_apart, age = gap > timedelta(), datetime.max - earlier.last_hour
                    is_other = each.incident_id != earlier.incident_id
                    order = (strength, is_apart, not earlier.is_listed, age, is_other, gap)
                    yield order, each.incident_id, earlier.incident_id
