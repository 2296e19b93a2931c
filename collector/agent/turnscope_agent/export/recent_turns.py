"""Where the connector put its latest turns, so that another record of one can be sent there too."""

from collections import deque
from dataclasses import dataclass

from opentelemetry.sdk.resources import Resource
from opentelemetry.trace import SpanContext

_REMEMBERED = 10_000


@dataclass(slots=True)
class Place:
    session_id: str
    span: SpanContext
    resource: Resource
    started_ns: int
    ended_ns: int | None = None


class RecentTurns:
    def __init__(self) -> None:
        self.is_wanted = False  # nothing is kept until somebody may ask
        self._places: deque[Place] = deque(maxlen=_REMEMBERED)

    def add(self, place: Place) -> None:
        self._places.append(place)

    def find(self, session_id: str | None, start_ns: int, end_ns: int) -> Place | None:
        """Of that session's turns that ran during that time, the one that began closest to it."""
        overlapping = (
            place
            for place in tuple(self._places)  # other threads add to it
            if place.session_id == session_id
            and place.started_ns <= end_ns
            and start_ns <= (place.ended_ns or start_ns)
        )
        return min(overlapping, key=lambda place: abs(place.started_ns - start_ns), default=None)


recent_turns = RecentTurns()
