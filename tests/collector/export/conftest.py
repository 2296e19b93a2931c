import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

from tests.support.otlp_servers import HttpReceiver
from turnscope_collector.export import ExportConfig, Exporter


class Traced(Exporter):
    """An exporter behind a real SDK provider."""

    def __init__(self, **options):
        super().__init__(ExportConfig(**options))
        provider = TracerProvider(
            resource=Resource({"service.name": "shop"}), shutdown_on_exit=False
        )
        provider.add_span_processor(self)
        self.tracer = provider.get_tracer("turnscope", "1")

    def emit(self, count=1, **attributes):
        attributes = {f"turnscope.{key}": value for key, value in attributes.items()}
        for _ in range(count):
            self.tracer.start_span("turnscope.pass", attributes=attributes).end()


@pytest.fixture
def receiver():
    with HttpReceiver() as server:
        yield server


@pytest.fixture
def exporting(receiver):
    """Nothing leaves by the clock unless a test sets `flush_interval_seconds`."""
    made = []

    def make(**options):
        made.append(Traced(**{"flush_interval_seconds": 600, **options}))
        return made[-1]

    yield make
    receiver.gate.set()
    for exporter in made:
        exporter.shutdown()
