"""A few turns of each app, now and on the real clock, into a store. `turnscope demo` runs this."""

import asyncio
import logging
import sys
import warnings

from google.adk.runners import InMemoryRunner

from turnscope_examples.record.story import ENVIRONMENT, SERVICES, Service
from turnscope_examples.visits import Message, Visit, play

VISITS = {
    "parcel_support": [
        Visit("customer-0042", "marlow-books", [Message("Where is LP482913?"), Message("Thanks!")]),
        Visit("customer-0107", "tern-outdoor", [Message("My card is 4111 1111 1111 1111")]),
    ],
    "expenses": [Visit("employee-0007", "fjord-analytics", [Message("File R10481 and R10485.")])],
    "research": [Visit("analyst-0003", "halden-energy", [Message("Brief me on heat pumps.")])],
}


async def serve(service: Service, store: str) -> None:
    release = service.releases[-1]
    connector = release.build_connector(store=store, release=release.name, environment=ENVIRONMENT)
    runner = InMemoryRunner(app=connector.attach(release.build_app(offline=True)))
    await asyncio.gather(*(play(visit, lambda: runner) for visit in VISITS[service.name]))
    await asyncio.to_thread(connector.close)


async def main(store: str) -> None:
    await asyncio.gather(*(serve(service, store) for service in SERVICES))


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # ADK's notices of experimental features
    logging.getLogger("google_adk").setLevel(logging.ERROR)
    asyncio.run(main(sys.argv[1]))
