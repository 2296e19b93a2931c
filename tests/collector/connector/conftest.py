import pytest
from google.adk.telemetry import tracing
from google.adk.version import __version__
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support.adk import no_hidden_faults  # noqa: F401 (an automatic fixture)


@pytest.fixture
def host(monkeypatch):
    """ADK's own tracing, without setting the global provider, which cannot be undone."""

    def switch_on(**options):
        spans, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False, **options)
        provider.add_span_processor(SimpleSpanProcessor(spans))
        tracer = provider.get_tracer("gcp.vertex.agent", __version__)
        monkeypatch.setattr(tracing.tracer, "_real_tracer", tracer)
        return spans, provider.get_tracer("server")

    return switch_on
