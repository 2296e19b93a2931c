"""A span processor that shows the app's ended spans to a function, and changes nothing."""

from collections.abc import Callable

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor


class EndedSpans(SpanProcessor):
    def __init__(self, read: Callable[[ReadableSpan], None]) -> None:
        self._read = read

    def on_end(self, span: ReadableSpan) -> None:
        self._read(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True  # None, in older SDKs, would end the flush of the app's later processors
