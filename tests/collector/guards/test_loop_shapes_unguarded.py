"""With no guard on, ADK's own spans and the backtest give each shape the guard's verdict."""

import pyarrow as pa
import pytest
from google.adk.telemetry import tracing
from google.adk.version import __version__
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support.loop_shapes import LOOK_ALIKES, LOOPS, SHAPES, play
from tests.support.records import decoded
from tests.support.traces import KEY, Tables
from turnscope import Budget
from turnscope_analysis.backtest import backtest
from turnscope_analysis.metrics import Filter
from turnscope_analysis.pipeline import open_snapshot
from turnscope_core.settings import Settings
from turnscope_ingest.dialects import annotate

pytestmark = pytest.mark.slow

PASSES_SO_FAR = 12
CAPTURE = {"1": "NO_CONTENT", "2": "SPAN_ONLY"}  # the first schema has content of its own


@pytest.fixture(scope="module", params=CAPTURE, ids="schema {}".format)
def traced(request):
    """ADK's spans of each shape, with no connector."""
    spans, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(spans))
    tracer, found = provider.get_tracer("gcp.vertex.agent", __version__), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tracing.tracer, "_real_tracer", tracer)
        patch.setenv("ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN", request.param)
        patch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", CAPTURE[request.param])
        for name in SHAPES:
            play(name, attach=False)
            found[name] = spans.get_finished_spans()
            spans.clear()
    return found


def so_far(spans):
    """Those that had ended when the turn was some passes in."""
    ends = sorted(span.end_time for span in spans if span.name.startswith("generate_content"))
    return [span for span in spans if span.end_time <= ends[:PASSES_SO_FAR][-1]]


@pytest.fixture(scope="module", params=["ended", "running"])
def verdicts(request, traced):
    is_running = request.param == "running"
    sent = map(so_far, traced.values()) if is_running else traced.values()
    source = pa.concat_tables(map(decoded, sent))
    tables = Tables(annotate(source, key=KEY, settings=Settings()))
    query = "select loop_kind, loop_evidence from turns where trace_id = ? and is_open = ?"
    return {
        name: tables.rows(query, f"{spans[0].context.trace_id:032x}", is_running)
        for name, spans in traced.items()
    }


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_shows_in_adks_own_spans(verdicts, name):
    assert [kind for kind, _ in verdicts[name]] == [LOOPS[name][1][0]]


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_look_alike_is_spared_in_adks_own_spans(verdicts, name):
    assert verdicts[name] == [(None, None)]


def test_the_backtest_stops_each_shape_where_the_guard_does(tmp_path):
    store, passes = str(tmp_path / "store"), {}
    for name in SHAPES:
        chat = play(name, store=store, service=name)
        chat.connector.close()
        passes[name] = chat.report.pass_count
    with open_snapshot(store, Settings()) as snapshot:
        trial = backtest(snapshot, Filter(), Budget(), "stop")
    kept = {row["service"]: passes[row["service"]] - row["saved_passes"] for row in trial.by_agent}
    assert kept == passes | {name: verdict[1] for name, (_, verdict) in LOOPS.items()}
