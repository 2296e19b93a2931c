"""Builds OTLP requests for tests, as JSON-shaped dicts and by the official protobuf classes."""

import base64
import json

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

START_NS = 1_780_000_000 * 10**9  # 2026-05-28 20:26:40 UTC


def any_value(value):
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    if isinstance(value, float):
        return {"doubleValue": value}
    if isinstance(value, bytes):
        return {"bytesValue": base64.b64encode(value).decode()}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    return {} if value is None else {"stringValue": value}


def pairs(attributes):
    items = attributes.items() if isinstance(attributes, dict) else attributes
    return [{"key": key, "value": any_value(value)} for key, value in items]


def span(number=1, attributes=(), *, trace=1, parent=None, **fields):
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        **({"parentSpanId": f"{parent:016x}"} if parent else {}),
        "name": f"span {number}",
        "startTimeUnixNano": str(START_NS + number * 10**7),
        "endTimeUnixNano": str(START_NS + number * 10**7 + 5_000_000),
        "attributes": pairs(attributes),
        **fields,
    }


def request(*spans, service="shop"):
    scoped = {"scope": {"name": "tests", "version": "1"}, "spans": list(spans)}
    resource = {"attributes": pairs({"service.name": service})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [scoped]}]}


def agent_turn(trace, *, tool_calls=1, arguments='{"parcel": "A1"}', result='{"late": true}'):
    """The spans of one turn in the GenAI conventions: `tool_calls` + 1 passes of 100 tokens in."""
    spans = []
    for index in range(tool_calls + 1):
        chat = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "gcp.gemini",
            "gen_ai.request.model": "gemini-2.5-flash",
            "gen_ai.usage.input_tokens": 100,
            "gen_ai.usage.output_tokens": 10,
            "gen_ai.response.finish_reasons": ["tool_call" if index < tool_calls else "stop"],
        }
        spans.append(span(2 + 2 * index, chat, trace=trace, parent=1, name="chat"))
        if index < tool_calls:
            tool = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": "track",
                "gen_ai.tool.call.id": f"call-{index}",
                "gen_ai.tool.call.arguments": arguments,
                "gen_ai.tool.call.result": result,
            }
            spans.append(span(3 + 2 * index, tool, trace=trace, parent=1, name="execute_tool"))
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support"}
    end = spans[-1]["endTimeUnixNano"]
    return [*spans, span(1, agent, trace=trace, name="invoke_agent support", endTimeUnixNano=end)]


def as_json(document):
    return json.dumps(document).encode()


def as_message(document):
    document = json.loads(json.dumps(document))
    for group in document["resourceSpans"]:
        for scoped in group["scopeSpans"]:
            for each in scoped["spans"]:
                for key in each.keys() & {"traceId", "spanId", "parentSpanId"}:
                    each[key] = base64.b64encode(bytes.fromhex(each[key])).decode()
    return ParseDict(document, ExportTraceServiceRequest(), max_recursion_depth=1000)


def as_protobuf(document):
    return as_message(document).SerializeToString()
