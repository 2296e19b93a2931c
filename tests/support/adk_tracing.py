"""ADK's own tracing, without setting the global provider, which cannot be undone."""

from google.adk.telemetry import tracing
from google.adk.version import __version__
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter


def switch_on(monkeypatch, **options):
    spans, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False, **options)
    provider.add_span_processor(SimpleSpanProcessor(spans))
    tracer = provider.get_tracer("gcp.vertex.agent", __version__, tracing.tracer._schema_url)
    monkeypatch.setattr(tracing.tracer, "_real_tracer", tracer)
    return spans, provider.get_tracer("server")


def as_otlp(spans):
    return encode_spans(spans.get_finished_spans()).SerializeToString()
