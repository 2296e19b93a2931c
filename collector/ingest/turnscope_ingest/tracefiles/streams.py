"""A stream of bytes that can be looked into before it is read, whatever its source."""

import codecs
from collections.abc import Iterable, Iterator


class Stream:
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._buffer = bytearray()
        # A fault met while looking ahead belongs after the bytes that came before it.
        self._fault: Exception | None = None

    def peek(self, size: int) -> bytes:
        while len(self._buffer) < size and self._fill():
            pass
        if not self._buffer:
            self._raise_fault()
        return bytes(self._buffer[:size])

    def peek_line(self, limit: int | None = None) -> bytes:
        """Up to and with the next line feed; or what there is, once that exceeds `limit`."""
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if (limit is not None and searched > limit) or not self._fill():
                return self.peek(searched)
        return self.peek(end + 1)

    def skip(self, size: int) -> None:
        del self._buffer[:size]

    def read(self, size: int) -> bytes:
        data = self.peek(size)
        self.skip(size)
        return data

    def __iter__(self) -> Iterator[bytes]:
        while data := self.read(1 << 20):
            yield data

    def _fill(self) -> bool:
        try:
            self._buffer += next(self._chunks)
        except StopIteration:
            return False
        except Exception as fault:
            self._fault = fault
            return False
        return True

    def _raise_fault(self) -> None:
        if fault := self._fault:
            raise fault


def to_utf8(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    return (text.encode() for text in codecs.iterdecode(chunks, encoding, errors="replace"))
