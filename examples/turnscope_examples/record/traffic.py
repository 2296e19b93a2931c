"""Runs one service's story: its releases, and visits that arrive with a daily rhythm."""

import asyncio
import math
import random
import uuid
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import accumulate

from google.adk.platform.uuid import set_id_provider
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from turnscope import ExportConfig
from turnscope_examples.record.clock import run_simulated
from turnscope_examples.record.story import ENVIRONMENT, FIRST_HOUR, Audience, Service
from turnscope_examples.visits import Visit, play
from turnscope_samples import ENDED_AT

_BUSIEST_HOUR = 13.5  # of the day, in UTC
_LONGEST_TURN = 40  # seconds


def run_service(service: Service, endpoint: str, seed: int, first_hour: int = FIRST_HOUR) -> None:
    random.seed(f"{seed} {service.name}")  # delays and ids
    export = ExportConfig(endpoint=endpoint, max_queue_spans=10**6)
    sessions = InMemorySessionService()
    connectors, runners = [], {}
    for release in service.releases:
        connector = release.build_connector(
            export=export,
            release=release.name,
            environment=ENVIRONMENT,
            id_generator=RandomIdGenerator(),
        )
        connectors.append(connector)
        app = connector.attach(release.build_app(offline=True))
        runners[release.since] = Runner(app=app, session_service=sessions)

    def hour_now() -> float:
        return first_hour + asyncio.get_running_loop().time() / 3600

    def current_runner() -> Runner:
        return runners[max(since for since in runners if since <= hour_now())]

    async def arrive(hour: float, visit: Visit) -> None:
        await asyncio.sleep((hour - first_hour) * 3600)
        await play(visit, current_runner)

    async def serve() -> None:
        set_id_provider(lambda: str(uuid.UUID(int=random.getrandbits(128), version=4)))
        async with asyncio.TaskGroup() as visits:
            for number, audience in enumerate(service.audiences):
                rng = random.Random(f"{seed} {service.name} {number}")
                for hour, visit in _arrivals(audience, rng):
                    if hour >= first_hour:
                        visits.create_task(arrive(hour, visit))

    run_simulated(serve(), ENDED_AT + timedelta(hours=first_hour))
    for connector in connectors:
        connector.close()


def _arrivals(audience: Audience, rng: random.Random) -> Iterator[tuple[float, Visit]]:
    """Uneven gaps, though less so than a Poisson's: a small sample then has no freak days."""
    due, gap = 0.0, rng.random()
    for minute in range(audience.since * 60, 0):
        hour = minute / 60
        phase = (ENDED_AT.hour + hour - _BUSIEST_HOUR) / 24 * math.tau
        due += audience.visits_per_day / 1440 * (1 + 0.8 * math.cos(phase))
        if due >= gap:
            due, gap = due - gap, rng.gammavariate(3, 1 / 3)
            visit = audience.visit(rng, hour)
            hour += rng.random() / 60
            yield hour, _cut_short(visit, seconds_left=-hour * 3600)


def _cut_short(visit: Visit, seconds_left: float) -> Visit:
    """Leaves out the messages whose turns might outlast the recording."""
    steps = (each.after + visit.confirms_after + _LONGEST_TURN for each in visit.messages)
    count = sum(end < seconds_left for end in accumulate(steps))
    return replace(visit, messages=visit.messages[:count])
