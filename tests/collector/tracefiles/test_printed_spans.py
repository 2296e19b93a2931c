"""Spans as programs print and log them."""

import io
import json
from pathlib import Path

import pyarrow as pa
import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support.traces import Trace
from turnscope_core.errors import TurnscopeError
from turnscope_ingest.tracefiles.load import read_spans


def read(text, encoding="utf-8"):
    Path("spans.txt").write_bytes(text.encode(encoding))
    return pa.concat_tables(read_spans("spans.txt")).to_pylist(maps_as_pydicts="strict")


@pytest.fixture
def printed():
    """What the real console exporter prints among an app's own output, and the same spans."""
    out, memory = io.StringIO(), InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"service.name": "desk"}))
    for exporter in (ConsoleSpanExporter(out=out), memory):
        provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("app")
    out.write('Starting {"port": 80\n')
    with pytest.raises(KeyError), tracer.start_as_current_span("run"):
        with tracer.start_as_current_span("call", attributes={"my_key": [1, 2], "x": float("nan")}):
            out.write('a streamed "reply with no line break')
        raise KeyError("lost")
    out.write("Done }\n")
    return out.getvalue(), memory.get_finished_spans()


def assert_same_ids(rows, spans):
    call, run = rows
    assert [int(row["span_id"], 16) for row in rows] == [span.context.span_id for span in spans]
    assert int(call["trace_id"], 16) == spans[0].context.trace_id
    assert (call["parent_span_id"], run["parent_span_id"]) == (run["span_id"], None)
    assert call["attributes"] == {"my_key": "[1,2]", "x": "NaN"}


@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-16")])
def test_console_output_among_the_apps_own(printed, ending, encoding):
    text, spans = printed
    rows = read(text.replace("\n", ending), encoding)
    assert_same_ids(rows, spans)
    assert (rows[1]["status_code"], json.loads(rows[1]["resource"])) == (
        2,
        {"service.name": "desk"},
    )
    assert json.loads(rows[1]["events"])[0]["attributes"]["exception.type"] == "KeyError"


@pytest.mark.parametrize(
    "layout",
    [
        "\x1b[32m{}\x1b[0m",
        "\x1b[36mdesk-1  | \x1b[0m{}",
        "desk-1  | 2026-03-02T09:00:00.123456789Z {}",
        "[pod/desk-7d/app] {}",
        "2026-03-02T09:00:00.1+01:00 stdout F {}",
    ],
)
def test_console_output_from_a_terminal_or_a_containers_log(printed, layout):
    text, _ = printed
    assert read("\n".join(map(layout.format, text.splitlines()))) == read(text)


def test_console_output_with_a_span_on_each_line(printed):
    _, spans = printed
    assert_same_ids(read("\n".join(span.to_json(indent=None) for span in spans)), spans)


def test_console_output_that_is_cut_short_names_the_line(printed):
    with pytest.raises(TurnscopeError, match=r"spans.txt line \d+: .*cut short"):
        read(printed[0][:-60])


@pytest.mark.parametrize("indent", [None, 2, 4])
def test_the_dump_of_adk_web(printed, indent):
    _, spans = printed
    dump = [
        {
            "name": span.name,
            "start_time": span.start_time,
            "end_time": span.end_time,
            "trace_id": span.context.trace_id,
            "span_id": span.context.span_id,
            "parent_span_id": span.parent and span.parent.span_id,
            "attributes": dict(span.attributes),
            "logs": [{"event_name": "details", "body": None, "attributes": {"a_b": [{"c": 1}]}}],
        }
        for span in spans
    ]
    rows = read(json.dumps(dump, indent=indent))
    assert_same_ids(rows, spans)
    assert json.loads(rows[0]["events"])[0]["attributes"] == {"a_b": [{"c": 1}]}


@pytest.mark.parametrize(
    "layout",
    [
        "SPANS",
        "\x1b[32mINFO\x1b[0m SPANS\x1b[0m",
        "Mar 02, 2026 9:00:00 AM io.opentelemetry.logging.Exporter export\nINFO: SPANS",
        "09:00:00.1 INFO [main] App - up {ok}\n09:00:00.2 INFO 7 --- [w-1] i.o.e.l.Otlp : SPANS",
    ],
)
def test_javas_logging_exporter(layout):
    trace = Trace()
    trace.model(1, 9, parent=trace.agent(0, 10))
    (group,) = json.loads(trace.otlp())["resourceSpans"]
    metrics = {"resource": {}, "scopeMetrics": []}
    text = "\n".join(layout.replace("SPANS", json.dumps(each)) for each in (group, metrics))
    assert read(text) == read(trace.otlp())


def test_javas_summaries_name_the_exporter_to_use():
    with pytest.raises(TurnscopeError, match="OTEL_TRACES_EXPORTER=logging-otlp"):
        read(f"INFO: 'chat' : {'a' * 32} {'b' * 16} CLIENT [tracer: app:] AttributesMap{{}}")
