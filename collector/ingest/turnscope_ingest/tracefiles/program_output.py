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
# What a terminal or a container's log adds to each line: colours, `app-1  | `, and a time.
_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")
_MARGIN = re.compile(
    rb"(?m)^(?:[\w.-]+ +\| |\[pod/\S+\] )?"
    rb"(?:\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+) (?:std\w+ F )?)?"
)
# Java's other logging exporter: the name, the ids, the kind and the tracer.
_SUMMARY = re.compile(rb"' : [0-9a-f]{32} [0-9a-f]{16} [A-Z]+ \[tracer:")


def is_program_output(head: bytes) -> bool:
    """A README that quotes a span in a code block is not."""
    opens_json = head.startswith((b'{"', b"[{"))
    head = head if opens_json else _as_printed(head)
    found = _PRINTED.search(head) or (not opens_json and _LOGGED.search(head))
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
        line = _as_printed(line)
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


def _as_printed(text: bytes) -> bytes:
    return _MARGIN.sub(b"", _COLOUR.sub(b"", text))


def _is_other_signal(line: bytes) -> bool:
    return b'"scopeSpans"' not in line and (b'"scopeLogs"' in line or b'"scopeMetrics"' in line)
