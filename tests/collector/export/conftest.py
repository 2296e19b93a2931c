import pytest

from tests.support.otlp_servers import HttpReceiver
from tests.support.records import record
from turnscope_agent.export import ExportConfig, Exporter


class Emitting(Exporter):
    def __init__(self, **options):
        super().__init__(ExportConfig(**options))

    def emit(self, count=1, **columns):
        for _ in range(count):
            self.add(record(**columns))


@pytest.fixture
def receiver():
    with HttpReceiver() as server:
        yield server


@pytest.fixture
def exporting(receiver):
    """Nothing leaves by the clock unless a test sets `flush_interval_seconds`."""
    made = []

    def make(**options):
        made.append(Emitting(**{"flush_interval_seconds": 600, **options}))
        return made[-1]

    yield make
    receiver.gate.set()
    for exporter in made:
        exporter.shutdown()
