"""OTLP requests as exporters send them: spans in the order that they end, 512 to a request.

Turns overlap, so most traces arrive in several requests, with their roots last.
"""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from benchmarks.load import wire
from benchmarks.load.shapes import AdkSpans, ConnectorSpans
from benchmarks.load.turns import Draw, Service, Users
from turnscope_core.settings import Settings
from turnscope_ingest.dialects import annotate
from turnscope_ingest.otlp import decode_protobuf

REQUEST_SPANS = 512
PASSES_PER_TURN, SPANS_PER_TURN = 3.21, 7.43  # on average
DAY = 86_400

ADK_SERVICES = (
    Service("support", "helper", "gemini-2.5-flash", ("get_order", "search_help", "refund")),
    Service("billing", "clerk", "gemini-2.5-pro", ("get_invoice", "list_payments", "convert")),
    Service("travel", "planner", "gemini-2.5-flash", ("find_flights", "find_hotels", "book")),
    Service("research", "analyst", "gemini-2.5-flash-lite", ("search", "read_page", "cite")),
)
MIXED_SERVICES = (*ADK_SERVICES[:-1], ADK_SERVICES[-1]._replace(has_connector=True))


class Request(NamedTuple):
    sent_at: float
    body: bytes
    spans: int
    turns: int  # that end in it, as for the passes
    passes: int
    ended_trace: str | None  # the last of those turns


@dataclass(frozen=True)
class Traffic:
    turns: int
    start: float  # seconds since 1970
    seconds: float
    seed: int = 0
    content: bool = False
    services: Sequence[Service] = ADK_SERVICES
    request_spans: int = REQUEST_SPANS
    pass_count: int | None = None  # of every turn, in place of a random one
    token_factor: int = 1  # for the first service, to make its cost spike

    def requests(self) -> Iterator[Request]:
        return heapq.merge(*map(self._exported, range(len(self.services))))

    def _exported(self, number: int) -> Iterator[Request]:
        service, draw = self.services[number], Draw(f"{self.seed}/{number}")
        constant = Draw(number)  # instructions and tools stay the same from seed to seed
        shape = (
            ConnectorSpans(service, draw)
            if service.has_connector
            else AdkSpans(service, draw, constant, content=self.content)
        )
        users = Users(service, draw, self.token_factor if number == 0 else 1)
        resource = _resource(service, draw)
        # When a span ends, the span, and for a root the turn's passes and its trace.
        waiting: list[tuple[float, bytes, int, bytes]] = []
        ended = []

        def take(before: float) -> Iterator[Request]:
            while waiting and waiting[0][0] < before:
                ended.append(heapq.heappop(waiting))
                if len(ended) == self.request_spans or (not waiting and before == math.inf):
                    roots = [(passes, trace) for _, _, passes, trace in ended if passes]
                    yield Request(
                        sent_at=ended[-1][0],
                        body=wire.request(resource, shape.scope, (each[1] for each in ended)),
                        spans=len(ended),
                        turns=len(roots),
                        passes=sum(passes for passes, _ in roots),
                        ended_trace=roots[-1][1].hex() if roots else None,
                    )
                    ended.clear()

        count = len(range(number, self.turns, len(self.services)))
        for start in sorted(self._start(draw) for _ in range(count)):
            yield from take(start)
            turn, trace_id = users.turn(start, self.pass_count), draw.randbytes(16)
            *calls, root = shape(trace_id, turn)
            for call in calls:
                heapq.heappush(waiting, (*call, 0, b""))
            heapq.heappush(waiting, (*root, len(turn.passes), trace_id))
        yield from take(math.inf)

    def _start(self, draw: Draw) -> float:
        """Three times as likely at noon as at midnight."""
        while True:
            at = self.start + draw.random() * self.seconds
            if 3 * draw.random() < 2 - math.cos(at / DAY * math.tau):
                return at


def busy_traffic(spans: int, start: float, *, seed: int = 0, content: bool = False) -> Traffic:
    """About so many spans, from processes that each run 20 turns a second."""
    turns = math.ceil(spans / SPANS_PER_TURN)
    return Traffic(turns, start, turns / 20 / len(ADK_SERVICES), seed, content)


def as_stored(requests: Iterable[Request]) -> pa.Table:
    """Their spans, as the receiver would put them in the inbox."""
    source = pa.concat_tables(decode_protobuf(request.body).spans for request in requests)
    return annotate(source, key=b"benchmark", settings=Settings())


def _resource(service: Service, draw: Draw) -> dict[str, wire.Value]:
    return {
        "telemetry.sdk.language": "python",
        "telemetry.sdk.name": "opentelemetry",
        "telemetry.sdk.version": "1.45.2",
        "service.instance.id": draw.uuid(),
        "service.name": service.name,
        "service.version": "1.4.0",
        "deployment.environment.name": "production",
    }
