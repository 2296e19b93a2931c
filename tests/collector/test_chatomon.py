"""Reports and spans in chatomon's published format, through the sink and the SQL models."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pydantic
import pytest
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator

from tests.support import traces
from tests.support.otlp_servers import HttpReceiver
from tests.support.records import decoded
from turnscope_agent.chatomon import ChatomonSink
from turnscope_agent.export import ExportConfig
from turnscope_agent.recorder.ids import SystemIds
from turnscope_core.settings import Settings
from turnscope_ingest.dialects import annotate
from turnscope_ingest.otlp import decode_protobuf

SECRET = "the-secret"
START_NS = int(traces.START.replace(tzinfo=UTC).timestamp()) * 10**9
CHECKS = (
    "select name, stage, verdict, reason, draft, status, error_type from checks order by started_at"
)


def result(name, action="allow", reason=None, **more):
    content = dict.fromkeys(("guidance", "reply", "annotations", "error_message"), SECRET)
    plain = {"name": name, "action": action, "reason": reason, "duration_ms": 1.0}
    return plain | content | {"escalate": False, "error_type": None, "new_key": 1} | more


def report(final_action="answered", input=(), output=(), **more):
    return {
        "turn_id": traces.Trace().trace_id,
        "conversation_id": "s1",
        "atom_name": "support",
        "started_at": (traces.START + timedelta(milliseconds=0.2)).isoformat() + "Z",
        "duration_ms": 108.0,
        "final_action": final_action,
        "input": list(input),
        "output": [
            {"nucleus_reply": SECRET, "results": results, "decision": decision}
            for decision, results in output
        ],
        "user_message": SECRET,
        "final_reply": SECRET,
        "error_type": None,
        "error_message": SECRET,
    } | more


def regenerated():
    return report(
        input=[result("topic", reason="orbital_error", error_type="TimeoutError")],
        output=[
            ("regenerate", [result("tone"), result("length", "block", "reply_too_long")]),
            ("accept", [result("tone"), result("length", escalate=True)]),
        ],
    )


REGENERATED_CHECKS = [
    ("topic", "input", "allow", "orbital_error", None, "timeout", "TimeoutError"),
    ("tone", "output", "allow", None, 1, "ok", None),
    ("length", "output", "regenerate", "reply_too_long", 1, "ok", None),
    ("tone", "output", "allow", None, 2, "ok", None),
    ("length", "output", "escalate", None, 2, "ok", None),
]


class UnseededIds(SystemIds, IdGenerator):
    pass


class App:
    """A process with tracing on, in which ADK and chatomon run and the sink is installed."""

    def __init__(self, receiver):
        self.receiver = receiver
        self.recorded = InMemorySpanExporter()
        # Once a test has seeded `random`, the SDK's ids would repeat those of `traces`.
        resource = Resource({"service.name": "shop"})
        provider = TracerProvider(resource=resource, id_generator=UnseededIds())
        provider.add_span_processor(SimpleSpanProcessor(self.recorded))
        self.tracer = provider.get_tracer("chatomon")
        self.sink = ChatomonSink(endpoint=receiver.url, tracer_provider=provider)
        self.adk = traces.Trace()

    def turn(self, report, passes=([],)):
        run = self.adk.adk_turn(list(passes))
        parent = trace.SpanContext(
            int(self.adk.trace_id, 16), int(run, 16), False, trace.TraceFlags(1)
        )
        under_run = trace.set_span_in_context(trace.NonRecordingSpan(parent))
        self._chain(report, "input", 1, "proceed", report["input"], 0.5, under_run)
        for number, each in enumerate(report["output"], 1):
            at = 60 + 10 * number
            self._chain(report, "output", number, each["decision"], each["results"], at, under_run)
        self.sink(report)
        return run

    def _chain(self, report, side, number, decision, results, at, context):
        ids = {"chatomon.turn.id": report["turn_id"], "chatomon.atom.name": "support"}
        ids |= {"chatomon.conversation.id": "s1", "chatomon.attempt": number}
        at = START_NS + int(at * 1e6)
        own = ids | {"chatomon.decision.kind": decision}
        chain = self.tracer.start_span(f"chatomon.{side}", context, attributes=own, start_time=at)
        for each in results:
            own = ids | {"chatomon.orbital.name": each["name"], "chatomon.orbital.side": side}
            own |= {
                f"chatomon.verdict.{key}": each[key] for key in ("action", "reason", "escalate")
            }
            own["error.type"] = each["error_type"]
            span = self.tracer.start_span(
                f"chatomon.orbital {each['name']}",
                trace.set_span_in_context(chain),
                attributes={key: value for key, value in own.items() if value is not None},
                start_time=at,
            )
            if each["error_type"]:
                span.set_status(trace.StatusCode.ERROR)
            if each["name"] == "topic":
                span.add_event("gen_ai.evaluation.result", {"gen_ai.request.model": "judge"})
            span.end(at := at + 10**6)
        chain.end(at)

    def tables(self, *sources):
        self.sink.close()
        parts = []
        if "reports" in sources:
            parts += [decode_protobuf(each.body).spans for each in self.receiver.requests]
        if "chatomon" in sources:
            parts.append(decoded(self.recorded.get_finished_spans()))
        spans = [annotate(part, key=b"", settings=Settings()) for part in parts]
        if "adk" in sources:
            spans.append(traces.spans(self.adk))
        return traces.Tables(pa.concat_tables(spans))


@pytest.fixture
def app():
    with HttpReceiver() as receiver:
        made = App(receiver)
        yield made
        made.sink.close()


@pytest.mark.parametrize(
    "sources",
    ["reports", "reports chatomon", "reports adk", "chatomon adk", "reports chatomon adk"],
)
def test_a_turn_and_its_checks_count_once_whatever_else_is_stored(sources, app):
    sent = regenerated()
    app.turn(sent)
    tables = app.tables(*sources.split())
    calls = (1, 0, 1000) if "adk" in sources else (None, None, None)
    assert tables.rows(
        "select turn_id, trace_id, service, session_id, agent, outcome, regenerations, "
        "blocked_checks, pass_count, tool_call_count, input_tokens from turns"
    ) == [(sent["turn_id"], app.adk.trace_id, "shop", "s1", "support", "answered", 1, 0, *calls)]
    assert tables.rows(CHECKS) == REGENERATED_CHECKS
    assert tables.rows(
        "select distinct turn_id, service, pass_index from checks where draft = 1"
    ) == [(sent["turn_id"], "shop", calls[0])]


@pytest.mark.parametrize("sources", ["reports", "chatomon adk", "reports chatomon adk"])
def test_a_blocked_message_is_a_refused_turn(sources, app):
    app.turn(
        report("blocked", [result("topic", "block", "Out of Scope", escalate=True)]), passes=[]
    )
    tables = app.tables(*sources.split())
    assert tables.rows("select outcome, blocked_checks from turns") == [("refused", 1)]


def test_a_judges_span_names_its_model_and_leaves_its_cost_unknown(app):
    app.turn(report(input=[result("topic")]))
    assert app.tables("chatomon", "adk").rows("select model, cost_usd from checks") == [
        ("judge", None)
    ]


def test_beside_the_connector_the_checks_join_its_turn(app):
    run = app.turn(report("fallback_refusal", output=[("replace", [result("tone", "block")])]))
    agent = app.adk.spans[1][1]["spanId"]
    own = {"turn_id": "c" * 32, "turn_host_span_id": run, "session_id": "s1"}
    turn = app.adk.own("turn", 0.1, 109, outcome="answered", **own)
    app.adk.own("pass", 1.5, 63, parent=turn, host_span_id=agent, input_tokens=1000, **own)
    query = "select turn_id, outcome, blocked_checks, pass_count, input_tokens from turns"
    assert app.tables("reports", "chatomon", "adk").rows(query) == [
        ("c" * 32, "refused", 1, 1, 1000)
    ]
    app.adk.without("invoke", "generate")
    assert app.tables("reports", "adk").rows(query) == [("c" * 32, "refused", 1, 1, 1000)]


def test_outcomes(app):
    cases = [
        ("orbital_response", None, "answered", None),
        ("guided_refusal", None, "refused", None),
        ("aborted", "ServerError", "failed", "ServerError"),
        ("aborted", "CancelledError", "cancelled", "CancelledError"),
        ("aborted", "LlmCallsLimitExceededError", "budget_exceeded", "LlmCallsLimitExceededError"),
        ("aborted", "RuntimeError", "unknown", None),
        ("a_new_label", None, "unknown", None),
    ]
    for number, (action, error_type, *_) in enumerate(cases):
        app.sink(report(action, error_type=error_type, conversation_id=str(number)))
    rows = app.tables("reports").rows("select outcome, error_type from turns order by session_id")
    assert rows == [case[2:] for case in cases]


def test_a_report_tells_adks_turn_that_it_was_cancelled(app):
    app.turn(report("aborted", error_type="CancelledError"))
    assert app.tables("reports", "adk").rows("select outcome from turns") == [("cancelled",)]


def test_a_model_a_dict_and_json_are_the_same_spans_and_hold_no_content(app):
    sent = regenerated()
    model = pydantic.create_model("TurnReport", __config__={"extra": "allow"}, started_at=datetime)
    for form in (model(**sent), sent, json.dumps(sent)):
        app.sink(form)
    app.sink.close()
    spans = [span.SerializeToString() for span in app.receiver.spans]
    assert (len(spans), len(set(spans))) == (18, 6)
    assert not any(SECRET.encode() in request.body for request in app.receiver.requests)


def test_the_older_format_of_drafts(app):
    sent = regenerated()
    app.sink(sent | {"output": [attempt["results"] for attempt in sent["output"]]})
    assert app.tables("reports").rows(CHECKS) == REGENERATED_CHECKS


@pytest.mark.parametrize(("error_type", "joins"), [(None, True), ("CancelledError", False)])
def test_a_turn_with_no_spans_joins_the_current_trace_unless_it_may_be_late(error_type, joins, app):
    now = datetime.now(UTC).isoformat()
    with app.tracer.start_as_current_span("invocation") as current:
        app.sink(report(started_at=now, error_type=error_type))
    app.sink.close()
    (span,) = app.receiver.spans
    assert (int.from_bytes(span.trace_id) == current.context.trace_id) is joins


def test_an_unreadable_report_is_counted_and_named(app, caplog):
    for bad in (None, "{", {"turn_id": 1}, report(duration_ms=float("nan")), report(input=[{}])):
        app.sink(bad)
    assert app.sink.unreadable_reports == 5
    assert caplog.text.count("cannot read a chatomon report") == 3
    assert SECRET not in caplog.text


def test_on_a_serverless_platform_the_report_has_left_once_it_is_awaited(app):
    export = ExportConfig(flush_each_turn=True, flush_timeout=60, flush_interval_seconds=600)
    sink = ChatomonSink(endpoint=app.receiver.url, export=export)
    asyncio.run(sink(report()))
    assert len(app.receiver.spans) == 1
    sink.close()


def test_switched_off_it_writes_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv("TURNSCOPE_ENABLED", "false")
    sink = ChatomonSink(store="traces")
    sink(report())
    sink.close()
    assert list(tmp_path.iterdir()) == []
