"""Finds the trace that a report belongs in: it names none, and nothing is joined across traces."""

import threading
import time
import weakref
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource

from turnscope_agent.chatomon.reports import Report
from turnscope_agent.export.recent_turns import recent_turns

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

_REMEMBERED_TURNS = 10_000
_JUST_NOW_NS = 5 * 10**9


@dataclass
class Seen:
    """What chatomon's spans showed of one turn."""

    parent: trace.SpanContext | None = None
    trace_id: int = 0
    resource: Resource | None = None
    checks: list[tuple[str, int | None]] = field(default_factory=list)  # span name and start


def place_of(report: Report, start: int, end: int) -> Seen:
    return (
        span_memory.recall(report.turn_id)
        or _from_connector(report, start, end)
        or _from_current_span(report, end)
    )


def _from_connector(report: Report, start: int, end: int) -> Seen | None:
    """Without a tracer provider chatomon leaves no spans, but the connector may know the turn."""
    place = recent_turns.find(report.conversation_id, start, end)
    return Seen(place.span, place.span.trace_id, place.resource) if place else None


def _from_current_span(report: Report, end: int) -> Seen:
    """A cancellation may be reported late, and a file read later, under some other turn's span."""
    current = trace.get_current_span().get_span_context()
    is_live = report.error_type != "CancelledError" and abs(time.time_ns() - end) < _JUST_NOW_NS
    return Seen(current, current.trace_id) if is_live and current.is_valid else Seen()


class _Memory:
    """Only reads the app's spans. One serves every sink, since a provider cannot drop it again."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._turns: OrderedDict[object, Seen] = OrderedDict()
        self._providers: weakref.WeakSet[object] = weakref.WeakSet()

    def watch(self, provider: object) -> None:
        with self._lock:
            if hasattr(provider, "add_span_processor") and provider not in self._providers:
                # Only an app with a provider has loaded the SDK, whose import raises on a bad
                # OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT.
                from turnscope_agent.chatomon.processor import EndedSpans

                self._providers.add(provider)
                provider.add_span_processor(EndedSpans(self.on_end))

    def recall(self, turn_id: str) -> Seen | None:
        return self._turns.get(turn_id)

    def on_end(self, span: "ReadableSpan") -> None:
        if not span.name.startswith("chatomon.") or span.context is None:
            return
        if not (turn_id := (span.attributes or {}).get("chatomon.turn.id")):
            return
        with self._lock:
            seen = self._turns.setdefault(turn_id, Seen(None, span.context.trace_id, span.resource))
            if len(self._turns) > _REMEMBERED_TURNS:
                self._turns.popitem(last=False)
            if span.name.startswith("chatomon.orbital "):
                seen.checks.append((span.name, span.start_time))
            elif seen.parent is None:
                seen.parent = span.parent


span_memory = _Memory()
