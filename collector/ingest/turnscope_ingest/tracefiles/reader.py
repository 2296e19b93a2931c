"""Finds a file's format from its content, and reads its spans a batch at a time."""

import json
import re
from collections.abc import Callable, Iterable, Iterator

import msgspec
import pyarrow as pa
from msgspec import Raw, Struct

from turnscope_ingest.otlp import DecodeError, decode_protobuf
from turnscope_ingest.otlp.compression import codec_of, decompress
from turnscope_ingest.otlp.from_json import ResourceSpans, add_resource_spans
from turnscope_ingest.otlp.lenient_json import JsonSyntaxError, parse, repair
from turnscope_ingest.otlp.rows import MIB, Rows, describe_refusals
from turnscope_ingest.tracefiles import jaeger, program_output, python_sdk
from turnscope_ingest.tracefiles.json_documents import (
    BOM,
    Document,
    read_documents,
    split_documents,
)
from turnscope_ingest.tracefiles.protobuf_frames import find_framing, read_frames
from turnscope_ingest.tracefiles.streams import Stream, to_utf8

# Takes the place ("line 12") and what is wrong there. Reading goes on unless it raises.
OnFault = Callable[[str, str], None]

_BATCH_BYTES = 8 * MIB
_MAX_LAYERS = 3  # a .gz that a server compressed again is common enough
_TRACE_KEY = re.compile(
    rb'"(resource(Spans|_spans|Logs|Metrics)|(scope|instrumentationLibrary)Spans|spanID)"\s*:'
)
_OPENS_JSON = re.compile(rb'(?:[^\n]*+\n\s*+)??(?:\[\s*+)?\{\s*+["}]')
_NOT_AN_EXPORT = "JSON, but not an export of spans"
_ARCHIVES = (b"PK\x03\x04", b"BZh", b"\xfd7zXZ", b"7z\xbc\xaf")


class NotTraces(Exception):
    """The file is of another kind. The message completes "it is …"."""

    @property
    def is_empty(self) -> bool:
        return str(self).startswith("empty")


class _Export(Struct, rename="camel"):
    """The top of every JSON format that is read. Raw members are only looked for."""

    resource_spans: list[ResourceSpans] | None = None
    batches: list[ResourceSpans] | None = None  # Tempo
    trace: "_Export | None" = None  # Tempo's v2 API
    result: "_Export | None" = None  # Jaeger's v3 API
    data: list[jaeger.Trace] | None = None  # Jaeger
    processes: Raw = Raw()  # one Jaeger trace
    scope_spans: Raw = Raw()  # one item of `resourceSpans`, as Java's logging exporter writes it
    start_time: Raw = msgspec.field(default=Raw(), name="start_time")  # one span, from Python
    repaired_start_time: Raw = msgspec.field(default=Raw(), name="startTime")
    scope_logs: Raw = Raw()
    scope_metrics: Raw = Raw()
    resource_logs: Raw = Raw()
    resource_metrics: Raw = Raw()
    in_snake_case: Raw = msgspec.field(default=Raw(), name="resource_spans")


_EXPORT = msgspec.json.Decoder(_Export)
_RESOURCE_SPANS = msgspec.json.Decoder(ResourceSpans)
_JAEGER_TRACE = msgspec.json.Decoder(jaeger.Trace)


def read_file(chunks: Iterable[bytes], on_fault: OnFault) -> Iterator[pa.Table]:
    """Tables of SOURCE columns. Raises `NotTraces` before the first, or not at all."""
    found = 0
    reader = _Reader(on_fault)
    for spans in reader.read(Stream(chunks)):
        if len(spans):
            found += len(spans)
            yield spans
    if not found and not reader.has_faults:
        raise NotTraces("OTLP logs or metrics" if reader.has_other_signals else "empty of spans")


class _Reader:
    def __init__(self, on_fault: OnFault) -> None:
        self.has_faults = self.has_other_signals = False
        self._on_fault = on_fault
        self._rows = Rows()
        self._unbatched_bytes = 0

    def read(self, stream: Stream) -> Iterator[pa.Table]:
        try:
            for _ in range(_MAX_LAYERS):
                if codec := codec_of(stream.peek(4)):
                    stream = Stream(decompress(stream, codec))
            if framing := find_framing(stream.peek(MIB)):
                yield from self._read_frames(read_frames(stream, framing))
            else:
                yield from self._read_json(_documents(stream))
        except DecodeError as error:  # from a layer that cannot be read past its fault
            self._fault("", str(error))
        yield self._rows.take().spans

    def _read_frames(self, frames: Iterable[bytes]) -> Iterator[pa.Table]:
        for number, frame in enumerate(frames, 1):
            place = f"message {number}"
            try:
                # The Collector's file exporter compresses each message, JSON ones too.
                if codec := codec_of(frame):
                    frame = b"".join(decompress([frame], codec))
                if frame.startswith(b"{"):
                    self._add_document(frame)
                    decoded = self._rows.take()
                else:
                    decoded = decode_protobuf(frame)
            except DecodeError as error:
                self._fault(place, str(error))
                continue
            if decoded.refused:
                self._fault(place, decoded.message)
            yield decoded.spans

    def _read_json(self, documents: Iterable[Document]) -> Iterator[pa.Table]:
        for document in documents:
            self._read_document(document)
            self._unbatched_bytes += len(document.text)
            if self._unbatched_bytes >= _BATCH_BYTES:
                self._unbatched_bytes = 0
                yield self._rows.take().spans

    def _read_document(self, document: Document, *, may_split: bool = True) -> None:
        line, text = document
        try:
            self._add_document(text)
        except DecodeError as error:
            # One line may hold an array, or files that were joined with no line break.
            is_joined = isinstance(error, JsonSyntaxError) and error.has_more
            if may_split and (text.startswith(b"[{") or is_joined):
                for part in split_documents([text], line):
                    self._read_document(part, may_split=False)
                return
            line += error.line - 1 if isinstance(error, JsonSyntaxError) else 0
            self._fault(f"line {line}", str(error))
        if refusals := self._rows.refusals:
            self._fault(f"line {line}", describe_refusals(refusals))
            refusals.clear()

    def _add_document(self, text: bytes) -> None:
        export = parse(text, _EXPORT)
        export = export.trace or export.result or export
        if export.in_snake_case:
            export = parse(repair(text), _EXPORT)
            export = export.trace or export.result or export
        if (groups := export.resource_spans or export.batches) is not None:
            add_resource_spans(self._rows, groups, len(text))
        elif export.data is not None:
            for trace in export.data:
                jaeger.add_trace(self._rows, trace)
        elif export.processes:
            jaeger.add_trace(self._rows, parse(text, _JAEGER_TRACE))
        elif export.scope_spans:
            add_resource_spans(self._rows, [parse(text, _RESOURCE_SPANS)], len(text))
        elif export.start_time or export.repaired_start_time:
            python_sdk.add_span(self._rows, text)
        elif (
            export.resource_logs
            or export.resource_metrics
            or export.scope_logs
            or export.scope_metrics
        ):
            self.has_other_signals = True
        elif export.resource_spans is None and text.translate(None, b" \t\r\n") != b"{}":
            raise DecodeError('not trace JSON: it has no "resourceSpans"')

    def _fault(self, place: str, fault: str) -> None:
        self.has_faults = True
        self._on_fault(place, fault)


def _documents(stream: Stream) -> Iterator[Document]:
    """The stream's JSON documents, if they are of traces."""
    head = stream.peek(512)
    if head.startswith(_ARCHIVES) or head[257:262] == b"ustar":
        raise NotTraces("an archive, which must be unpacked first")
    if not (encoding := json.detect_encoding(head)).startswith("utf-8"):
        stream = Stream(to_utf8(stream, encoding))
    head = stream.peek(MIB).removeprefix(BOM).strip()
    if not head:
        raise NotTraces("empty")
    if program_output.is_program_output(head):
        return program_output.read_printed(stream)
    if program_output.has_summaries(head) and not _TRACE_KEY.search(head):
        raise NotTraces(
            "from Java's `console` exporter, which leaves out times and parents. "
            "Set OTEL_TRACES_EXPORTER=logging-otlp"
        )
    # A first line may be a title, a code fence or cut. But a README that quotes a trace is not one.
    if not _OPENS_JSON.match(head):
        raise NotTraces(_NOT_AN_EXPORT if head[0] in b"{[" else "neither JSON nor OTLP protobuf")
    if not (_TRACE_KEY.search(head) or (b'"span_id"' in head and b'"start_time"' in head)):
        raise NotTraces(_NOT_AN_EXPORT)
    return read_documents(stream)
