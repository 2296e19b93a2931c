"""Picks spans out of what a program printed or logged, where they stand among its other output."""

import re
from collections.abc import Iterator

from turnscope_ingest.tracefiles.json_documents import Document
from turnscope_ingest.tracefiles.streams import Stream

# Java's logging exporter puts each export after the logger's own prefix.
_EXPORT = rb'\{"(?:resource|resourceSpans|scopeSpans)":'
_LOGGED = re.compile(rb'(?m)^[^{\n]{0,400}?(?:INFO|FINE|DEBUG)[^\n"]{0,400}?' + _EXPORT)
_EXPORT_START = re.compile(_EXPORT)
_PRINTED = re.compile(rb'\{\r?\n    "name": [^\n]*\n    "context": \{')
_FIRST_MEMBER, _SECOND_MEMBER = b'    "name": ', b'    "context": {'
# Java's other logging exporter: the name, the ids, the kind and the tracer.
_SUMMARY = re.compile(rb"' : [0-9a-f]{32} [0-9a-f]{16} [A-Z]+ \[tracer:")


def is_program_output(head: bytes) -> bool:
    """A README that quotes a span in a code block is not."""
    found = _PRINTED.search(head) or (not head.startswith((b'{"', b"[{")) and _LOGGED.search(head))
    return b"```" not in head[: found.start()] if found else False


def has_summaries(head: bytes) -> bool:
    return bool(_SUMMARY.search(head))


def read_printed(stream: Stream) -> Iterator[Document]:
    """Each span or export. One that is cut short comes out too, for the parser to complain of."""
    block: list[bytes] = []
    number, previous = 0, b""
    while line := stream.peek_line(None):
        stream.skip(len(line))
        number += 1
        if line.startswith(_SECOND_MEMBER) and previous.startswith(_FIRST_MEMBER):
            if block:
                yield Document(number - len(block), b"".join(block[:-2]))
            block = [b"{\n", previous, line]
        elif block:
            block.append(line)
            if line.startswith(b"}"):
                yield Document(number - len(block) + 1, b"".join([*block[:-1], b"}"]))
                block = []
        elif (start := _EXPORT_START.search(line)) and not _is_other_signal(line):
            yield Document(number, line[start.start() : line.rfind(b"}") + 1 or None])
        previous = line
    if block:
        yield Document(number - len(block) + 1, b"".join(block))


def _is_other_signal(line: bytes) -> bool:
    return b'"scopeSpans"' not in line and (b'"scopeLogs"' in line or b'"scopeMetrics"' in line)
