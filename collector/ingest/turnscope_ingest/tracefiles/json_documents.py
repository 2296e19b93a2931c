"""Cuts a stream of JSON into documents, without holding the whole of it."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from turnscope_ingest.otlp.rows import MIB
from turnscope_ingest.tracefiles.streams import Stream

BOM = b"\xef\xbb\xbf"
_LISTS = rb"resourceSpans|resource_spans|batches|data"
_OPENS_LIST = re.compile(rb'\{\s*("(?:%b)")\s*:\s*' % _LISTS)
_DOCUMENT_ON_A_LINE = re.compile(rb'\n[ \t]*\{ ?"(?:%b|resourceLogs|resourceMetrics)"' % _LISTS)
# Besides white space: commas, a byte-order mark from joined files, the record separator of
# JSON text sequences, and the end-of-file mark of Windows's `copy`.
_FILLER = b" \t\r\n,\x1e\x1a" + BOM


class Document(NamedTuple):
    line: int  # where it starts
    text: bytes


def read_documents(stream: Stream) -> Iterator[Document]:
    """Line by line where the layout allows, since then a bad line cannot spoil the next."""
    number = 1
    is_by_line = None
    while line := stream.peek_line(None if is_by_line else 32 * MIB):
        text = line.strip(_FILLER)
        if text and is_by_line is None:
            is_by_line = _is_json_lines(line, stream.peek(len(line) + MIB))
        if text and (not is_by_line or line.rstrip() in (b"{", b"[")):
            yield from split_documents(stream, number)
            return
        if text:
            yield Document(number, text)
        stream.skip(len(line))
        number += 1


def _is_json_lines(first_line: bytes, head: bytes) -> bool:
    text = first_line.strip(_FILLER)
    if text.startswith(b"[") or not first_line.endswith(b"\n"):
        return False
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return bool(_DOCUMENT_ON_A_LINE.search(head))
    return True


def split_documents(chunks: Iterable[bytes], line: int) -> Iterator[Document]:
    """Top-level objects, the items of a top-level array, and those of a leading list of traces.

    Stray text and an unfinished end come out as documents too, for the parser to complain of.
    """
    scanner, pending = _Scanner(), _Pending(line)
    level = 0  # the depth at which documents start
    list_key = None  # set inside `{"resourceSpans": [`, whose items are wrapped one by one
    is_in_document = is_after_list = False
    for chunk in chunks:
        pending.text += chunk
        for at, bracket, depth in scanner.brackets(chunk):
            if is_after_list:  # the object's other members, such as Jaeger's "total"
                is_after_list = depth > 0
                pending.take(at + 1)
            elif is_in_document:
                if depth == level:
                    document = pending.take(at + 1)
                    if list_key:
                        document = document._replace(text=b"{%b:[%b]}" % (list_key, document.text))
                    yield document
                    is_in_document = False
                elif (level, depth, bracket) == (0, 1, "[") and (key := pending.list_key(at)):
                    list_key, level, is_in_document = key, 2, False
                    pending.take(at + 1)
            else:
                yield from pending.take_stray(at)
                if bracket == "[" and level == 0:
                    level = 1
                    pending.take(at + 1)
                elif bracket in "{[":
                    is_in_document = True
                elif level:
                    is_after_list, list_key, level = level == 2, None, 0
                    pending.take(at + 1)
                else:
                    yield pending.take(at + 1)
                    return  # a closing bracket with nothing open: depths mean nothing from here
    if pending.text.strip(_FILLER) and not is_after_list:
        yield from pending.take_stray(pending.start + len(pending.text))
    elif level or is_after_list:
        yield Document(pending.line, b"{")  # the list never ends, which reads as cut short


class _Pending:
    """The bytes not yet handed on. Positions count from the start of the stream."""

    def __init__(self, line: int) -> None:
        self.text, self.start, self.line = bytearray(), 0, line

    def take(self, end: int) -> Document:
        document = Document(self.line, bytes(memoryview(self.text)[: end - self.start]))
        del self.text[: end - self.start]
        self.start, self.line = end, self.line + document.text.count(b"\n")
        return document

    def take_stray(self, end: int) -> Iterator[Document]:
        line, text = self.take(end)
        if stray := text.lstrip(_FILLER):
            yield Document(line + text.count(b"\n", 0, len(text) - len(stray)), stray)

    def list_key(self, end: int) -> bytes | None:
        match = _OPENS_LIST.fullmatch(self.text, 0, end - self.start)
        return bytes(match[1]) if match else None


class _Scanner:
    """Finds the outermost brackets that are not inside strings, a chunk at a time."""

    _DEEPEST = 2

    def __init__(self) -> None:
        self._offset = self._depth = self._quotes = 0
        self._is_escaped = False

    def brackets(self, chunk: bytes) -> list[tuple[int, str, int]]:
        """Each bracket's position, itself, and how many others enclose it."""
        if self._is_escaped:
            chunk = b" " + chunk[1:]
        chunk = chunk.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
        self._is_escaped = chunk.endswith(b"\\")
        codes = np.frombuffer(chunk, np.uint8)
        quotes = np.flatnonzero(codes == ord('"'))
        folded = codes | 0x20  # square brackets become curly ones
        places = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
        places = places[(np.searchsorted(quotes, places) + self._quotes) % 2 == 0]
        opens = folded[places] == ord("{")
        steps = np.where(opens, 1, -1)
        depths = self._depth + np.cumsum(steps) - opens
        outer = depths <= self._DEEPEST
        found = zip(places[outer].tolist(), depths[outer].tolist(), strict=True)
        brackets = [(self._offset + at, chr(chunk[at]), depth) for at, depth in found]
        self._offset += len(chunk)
        self._depth += int(steps.sum())
        self._quotes += len(quotes)
        return brackets
