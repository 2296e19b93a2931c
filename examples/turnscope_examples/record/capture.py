"""Receives the connector's OTLP on loopback, and saves it so that equal runs give equal bytes."""

import gzip
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import groupby
from pathlib import Path

import zstandard
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span

_DAY_NS = 86_400 * 10**9


@contextmanager
def receiving(requests: list[ExportTraceServiceRequest]) -> Iterator[str]:
    """Gives the endpoint."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.headers["Content-Encoding"] == "gzip":
                body = gzip.decompress(body)
            requests.append(ExportTraceServiceRequest.FromString(body))
            self.send_response_only(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def save(requests: list[ExportTraceServiceRequest], path: Path) -> int:
    """One request a release and day, framed as by the Collector's file exporter. Counts spans."""
    spans: defaultdict[bytes, dict[bytes, Span]] = defaultdict(dict)
    for group in (group for request in requests for group in request.resource_spans):
        for scope in group.scope_spans:
            empty = ResourceSpans(
                resource=group.resource, scope_spans=[ScopeSpans(scope=scope.scope)]
            )
            spans[empty.SerializeToString()] |= {span.span_id: span for span in scope.spans}
    frames = []
    for empty_group, found in sorted(spans.items()):
        in_order = sorted(found.values(), key=lambda span: (span.end_time_unix_nano, span.span_id))
        for _, daily in groupby(in_order, lambda span: span.end_time_unix_nano // _DAY_NS):
            group = ResourceSpans.FromString(empty_group)
            group.scope_spans[0].spans.extend(daily)
            message = ExportTraceServiceRequest(resource_spans=[group]).SerializeToString()
            frames += [len(message).to_bytes(4), message]
    path.write_bytes(zstandard.compress(b"".join(frames), level=19))
    return sum(map(len, spans.values()))
