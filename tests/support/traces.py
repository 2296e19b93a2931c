"""Builds spans as OTLP, and takes them through the real decoder, dialects and SQL models.

trace = Trace()
trace.adk_turn([[("get_order", {"id": 1}, "late")], []])  # a pass with a tool, then an answer
tables(trace).rows("select pass_count from turns")
"""

import json
import random
from datetime import UTC, datetime

import duckdb
import pyarrow as pa

from tests.support.models import shared_models
from tests.support.otlp import pairs
from turnscope_analysis.views import create_views
from turnscope_core.settings import Settings
from turnscope_ingest.dialects import annotate
from turnscope_ingest.otlp import decode_json
from turnscope_ingest.storage.inbox import Inbox

START = datetime(2026, 3, 2, 9, 0)
MODEL = "gemini-2.5-flash"  # $0.30 in, $0.03 cached and $2.50 out per million tokens
ADK = "gcp.vertex.agent"
KEY = b"test" * 8  # of the fingerprints
IDS = random.Random(0)


def _attributes(values):
    """Lists and mappings go as JSON text, as most instrumentors send them."""
    known = ((key, value) for key, value in values.items() if value is not None)
    return pairs((k, v if isinstance(v, str | int | float) else json.dumps(v)) for k, v in known)


class Trace:
    """Times are milliseconds after `start`."""

    def __init__(self, start=START, service="shop", resource=None):
        self.trace_id = self.new_id() + self.new_id()
        self.resource = {"service.name": service} | (resource or {})
        self.spans = []
        self.scope_version = ""
        self._start_ns = int(start.replace(tzinfo=UTC).timestamp()) * 10**9

    @staticmethod
    def new_id():
        return f"{IDS.getrandbits(64):016x}"

    def span(self, name, start, end, attributes=None, *, parent=None, scope="app", **more):
        """`more` takes `error` (a message), `events` (name and attributes) and OTLP's fields."""
        error, events = more.pop("error", None), more.pop("events", ())
        span = {
            "traceId": self.trace_id,
            "spanId": self.new_id(),
            "parentSpanId": parent or "",
            "name": name,
            "kind": 1,
            "startTimeUnixNano": str(self._start_ns + int(start * 1e6)),
            "endTimeUnixNano": str(self._start_ns + int(end * 1e6)),
            "attributes": _attributes(attributes or {}),
            "status": {} if error is None else {"code": 2, "message": error},
            "events": [{"name": name, "attributes": _attributes(each)} for name, each in events],
        } | more
        self.spans.append((scope, span))
        return span["spanId"]

    def agent(self, start, end, name="support", attributes=None, **more):
        own = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        return self.span(f"invoke_agent {name}", start, end, own | (attributes or {}), **more)

    def model(self, start, end, attributes=None, *, tokens=(1000, 100), **more):
        own = {
            "gen_ai.operation.name": "generate_content",
            "gen_ai.request.model": MODEL,
            "gen_ai.response.finish_reasons": ["stop"],
            "gen_ai.usage.input_tokens": tokens[0],
            "gen_ai.usage.output_tokens": tokens[1],
        }
        return self.span(f"generate_content {MODEL}", start, end, own | (attributes or {}), **more)

    def tool(self, start, end, name="get_order", args=None, result=None, attributes=None, **more):
        own = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.arguments": args,
            "gen_ai.tool.call.result": result,
        }
        return self.span(f"execute_tool {name}", start, end, own | (attributes or {}), **more)

    def own(self, role, start, end, *, parent=None, **columns):
        """A span of the connector. `columns` are named as in the span table."""
        columns = {"turn_id": self.trace_id, "turn_agent": "support", "agent": "support"} | columns
        attributes = {f"turnscope.{name}": value for name, value in columns.items()}
        return self.span(f"turnscope.{role}", start, end, attributes, parent=parent)

    def adk_turn(self, passes, *, start=0, session="s1", parent=None, error=None, first_input=1000):
        """A turn in ADK's newer shape. A pass is a list of (tool, arguments, result).

        Each pass takes 100 ms, and sends 100 more input tokens than the one before.
        """
        end = start + 100 * len(passes) + 10
        ids = {"gen_ai.conversation.id": session, "gen_ai.agent.name": "support"}
        workflow = ids | {"gen_ai.operation.name": "invoke_workflow"}
        run = self.span(
            "invoke_workflow support", start, end, workflow, parent=parent, scope=ADK, error=error
        )
        under = {"parent": self.agent(start + 1, end - 1, "support", ids, parent=run, scope=ADK)}
        for index, calls in enumerate(passes):
            at = start + 100 * index + 2
            self.model(
                at, at + 60, ids, tokens=(first_input + 100 * index, 100), scope=ADK, **under
            )
            for offset, call in enumerate(calls):
                self.tool(at + 61 + offset, at + 91 + offset, *call, ids, scope=ADK, **under)
        return run

    def without(self, *names):
        """Drop the spans whose names start so, as if they had not arrived."""
        self.spans = [each for each in self.spans if not each[1]["name"].startswith(names)]
        return self

    def otlp(self):
        """One line of an OTLP/JSON file."""
        scoped = [
            {"scope": {"name": scope, "version": self.scope_version}, "spans": [span]}
            for scope, span in self.spans
        ]
        resource = {"attributes": _attributes(self.resource)}
        return json.dumps({"resourceSpans": [{"resource": resource, "scopeSpans": scoped}]})


def spans(*traces, settings=None):
    source = pa.concat_tables(decode_json(trace.otlp().encode()).spans for trace in traces)
    return annotate(source, key=KEY, settings=settings or Settings())


def fill(store, *traces, settings=None):
    """Put the traces in a store's inbox, and return the store's path as text."""
    Inbox(str(store)).put(spans(*traces, settings=settings))
    return str(store)


class Tables:
    """The public tables of some spans, in memory."""

    def __init__(self, span_table, settings=None):
        self.con = duckdb.connect(config={"threads": 1})
        self.con.register("spans", span_table)
        self.stored = shared_models().derive(span_table, settings or Settings())
        for name, rows in self.stored.items():
            self.con.from_arrow(rows).create(f"stored_{name}")
        create_views(self.con)

    def rows(self, sql, *parameters):
        return self.con.execute(sql, parameters).fetchall()


def tables(*traces, settings=None):
    return Tables(spans(*traces, settings=settings), settings)
