import gzip
import io
import json
import zipfile
from datetime import datetime

import pyarrow as pa
import pytest
import zstandard
from google.protobuf.internal.encoder import _VarintBytes
from hypothesis import given
from hypothesis import strategies as st

from tests.support.otlp import agent_turn, as_json, as_protobuf, request, span
from turnscope_ingest.otlp import decode_json
from turnscope_ingest.tracefiles.json_documents import split_documents
from turnscope_ingest.tracefiles.reader import NotTraces, read_file

TRICKY = span(9, {"text": 'é 😀 "}]\\", \\\\" {[\n'})
DOCUMENTS = [request(*agent_turn(1), TRICKY), request(*agent_turn(2), service="other")]
GROUPS = [document["resourceSpans"][0] for document in DOCUMENTS]
LINES = [json.dumps(document, ensure_ascii=False) for document in DOCUMENTS]
TEXT = "\n".join(LINES) + "\n"
PRETTY = [json.dumps(document, indent=2) for document in DOCUMENTS]
MESSAGES = [as_protobuf(document) for document in DOCUMENTS]
EXPECTED = [row for line in LINES for row in decode_json(line.encode()).spans.to_pylist()]
TEMPO = [
    {
        "resource": group["resource"],
        "instrumentationLibrarySpans": [
            {"instrumentationLibrary": each["scope"], "spans": each["spans"]}
            for each in group["scopeSpans"]
        ],
    }
    for group in GROUPS
]


def prefixed(messages):
    return b"".join(len(message).to_bytes(4) + message for message in messages)


def read(data, chunk_size=1 << 20):
    data = data.encode() if isinstance(data, str) else data
    chunks = (data[at : at + chunk_size] for at in range(0, len(data), chunk_size))
    faults = []
    tables = list(read_file(chunks, lambda *fault: faults.append(fault)))
    return pa.concat_tables(tables).to_pylist() if tables else [], faults


FORMS = {
    "lines": TEXT,
    "no last line feed": TEXT.rstrip(),
    "crlf and blank lines": "\r\n\r\n" + TEXT.replace("\n", "\r\n \r\n"),
    "leading line feeds": "\n\n\n" + TEXT,
    "carriage returns": TEXT.replace("\n", "\r"),
    "joined with no break": "".join(LINES) + "\n",
    "joined files with marks": "".join(f"\ufeff{line}\n" for line in LINES),
    "utf-8 mark": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be with no mark": TEXT.encode("utf-16-be"),
    "one document": json.dumps({"resourceSpans": GROUPS}),
    "one pretty document": json.dumps({"resourceSpans": GROUPS}, indent="\t"),
    "other members first": json.dumps({"note": [1], "resourceSpans": GROUPS}, indent=1),
    "pretty documents": "\n".join(PRETTY),
    "a line, then pretty": f"{LINES[0]}\n{PRETTY[1]}",
    "array": json.dumps(DOCUMENTS),
    "pretty array": json.dumps(DOCUMENTS, indent=2),
    "array of lines": "[\n" + ",\n".join(LINES) + "\n]\n",
    "an array on a later line": f"{LINES[0]}\n[{LINES[1]}]\n",
    "logs and metrics between": '{"resourceLogs":[{}]}\n' + TEXT + '{"resourceMetrics":[]}\n{}\n',
    "tempo": json.dumps({"batches": TEMPO}, indent=2),
    "tempo v2": json.dumps({"trace": {"resourceSpans": GROUPS}, "metrics": {}}),
    "jaeger v3": json.dumps({"result": {"resourceSpans": GROUPS}}),
    "gzip": gzip.compress(TEXT.encode()),
    "gzip members": b"".join(gzip.compress(f"{line}\n".encode()) for line in LINES),
    "gzip twice": gzip.compress(gzip.compress(TEXT.encode("utf-16"))),
    "zstd frames": b"".join(zstandard.compress(f"{line}\n".encode()) for line in LINES),
    "protobuf": b"".join(MESSAGES),
    "protobuf, length first": prefixed(MESSAGES),
    "protobuf, varint first": b"".join(_VarintBytes(len(each)) + each for each in MESSAGES),
    "protobuf, gzip": gzip.compress(prefixed(MESSAGES)),
    "collector's zstd protobuf": prefixed(map(zstandard.compress, MESSAGES)),
    "collector's zstd json": prefixed(zstandard.compress(line.encode()) for line in LINES),
}


@pytest.mark.parametrize("chunk_size", [7, 1 << 20])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_spans(form, chunk_size):
    assert read(FORMS[form], chunk_size) == (EXPECTED, [])


def test_protobuf_that_starts_like_json_is_protobuf():
    bodies = (as_protobuf(request(span(name="x" * size))) for size in range(60))
    rows, faults = read(next(body for body in bodies if body.startswith(b"\n{")))
    assert (len(rows), faults) == (1, [])


@given(st.lists(st.text('"\\{}[],\n a'), min_size=1, max_size=4), st.integers(1, 9))
def test_documents_are_found_wherever_the_chunks_end(texts, size):
    documents = [{"a": [{text: [text]}]} for text in texts]
    data = json.dumps(documents).encode()
    chunks = [data[at : at + size] for at in range(0, len(data), size)]
    assert [json.loads(each.text) for each in split_documents(chunks, 1)] == documents


@pytest.mark.parametrize("form", ["lines", "pretty array", "protobuf", "protobuf, length first"])
def test_the_first_spans_come_before_the_file_has_been_read(form):
    document = request(span(1, {"text": "x" * 500_000}))
    piece = {
        "lines": as_json(document) + b"\n",
        "pretty array": json.dumps(document, indent=1).encode() + b",\n",
        "protobuf": as_protobuf(document),
        "protobuf, length first": prefixed([as_protobuf(document)]),
    }[form]
    chunks = iter([b"[\n" if form == "pretty array" else b"", *[piece] * 100])
    next(read_file(chunks, pytest.fail))
    assert len(list(chunks)) > 75


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (
            f"{LINES[0]}\n\n{LINES[0][:90]}\n{LINES[1]}",
            ("line 3", "not valid JSON: it is cut short"),
        ),
        (f"{LINES[0][:90]}\n{TEXT}", ("line 1", "not valid JSON: it is cut short")),
        (f"// a note\n{PRETTY[0]}\n{PRETTY[1]}", ("line 1", "not valid JSON")),
        (f"Exported today\n{TEXT}", ("line 1", "not valid JSON: expecting value")),
        (TEXT + '{"level": "info"}\n', ("line 3", 'not trace JSON: it has no "resourceSpans"')),
        (TEXT + json.dumps(request(span(spanId="ab"))), ("line 3", "spanId has 2 hex digits")),
        ("[\n" + ",\n".join(LINES), ("line 3", "not valid JSON: it is cut short")),
        (
            f'[{LINES[0]},\n{{"a":\n\n}},\n{LINES[1]}]',
            ("line 4", "not valid JSON: expecting value"),
        ),
        (gzip.compress(TEXT.encode())[:-4], ("", "not valid gzip data: it is cut short")),
        (FORMS["zstd frames"] + FORMS["zstd frames"][:20], ("", "not valid zstd data")),
        (b"".join(MESSAGES) + MESSAGES[0][:50], ("", "not OTLP protobuf")),
        (prefixed([MESSAGES[0], b"\xff", MESSAGES[1]]), ("message 2", "not OTLP protobuf")),
    ],
    ids=range(12),
)
def test_a_fault_is_placed_and_the_rest_is_read(data, fault):
    rows, ((place, message),) = read(data)
    assert (rows, place, message[: len(fault[1])]) == (EXPECTED, *fault)


def zipped():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("traces.jsonl", TEXT)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \n", "empty"),
        ('{"resourceSpans": []}', "empty of spans"),
        ('{"resourceLogs": [{}]}', "OTLP logs or metrics"),
        ('{"data": [1, 2]}', "JSON, but not"),
        ("a,b\n1,2\n", "neither JSON nor OTLP protobuf"),
        (f"# Notes\n\nA trace looks so:\n\n{LINES[0]}\n", "neither JSON nor OTLP protobuf"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "neither JSON nor OTLP protobuf"),
        (zipped(), "an archive"),
    ],
    ids=range(9),
)
def test_other_files_are_told_apart(data, kind):
    with pytest.raises(NotTraces, match=kind):
        read(data)


def tags(**values):
    kinds = {bool: "bool", int: "int64", str: "string"}
    return [
        {"key": key.replace("__", "."), "type": kinds[type(value)], "value": value}
        for key, value in values.items()
    ]


@pytest.mark.parametrize("wrap", [lambda trace: {"data": [trace], "errors": None}, dict])
def test_jaeger_spans_become_what_opentelemetry_sent(wrap):
    sent = {
        "traceID": "a1b2c3d4e5f60718",
        "spanID": "b2",
        "operationName": "chat",
        "references": [
            {"refType": "FOLLOWS_FROM", "traceID": "a1b2c3d4e5f60718", "spanID": "d4"},
            {"refType": "CHILD_OF", "traceID": "a1b2c3d4e5f60718", "spanID": "c3"},
        ],
        "startTime": 1_780_000_000_000_001,
        "duration": 2500,
        "tags": tags(
            tokens=7,
            error=True,
            span__kind="client",
            otel__status_description="boom",
            otel__library__name="tests",
        ),
        "logs": [{"timestamp": 5, "fields": tags(event="exception", cause="E")}],
        "processID": "p1",
    }
    process = {"serviceName": "shop", "tags": tags(service__version="2")}
    trace = {"traceID": sent["traceID"], "spans": [sent], "processes": {"p1": process}}
    (row,), faults = read(json.dumps(wrap(trace), indent=1))
    assert not faults
    assert row == {
        "trace_id": "0000000000000000a1b2c3d4e5f60718",
        "span_id": "00000000000000b2",
        "parent_span_id": "00000000000000c3",
        "name": "chat",
        "kind": 3,
        "started_at": datetime(2026, 5, 28, 20, 26, 40, 1),
        "duration_ms": 2.5,
        "status_code": 2,
        "status_message": "boom",
        "scope_name": "tests",
        "scope_version": None,
        "attributes": [("tokens", "7")],
        "dropped_attributes": 0,
        "resource": '{"service.version":"2","service.name":"shop"}',
        "events": '[{"name":"exception","time_unix_nano":5000,"attributes":{"cause":"E"}}]',
    }
