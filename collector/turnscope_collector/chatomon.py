"""A sink for chatomon's `on_turn`, built to its published format. chatomon is never imported.

A report names no trace, and the analysis joins nothing across traces. So the sink watches
chatomon's spans end, remembers the trace of each turn, and sends the report into that trace.
"""

import hashlib
import logging
import os
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Awaitable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import msgspec
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from turnscope_collector.dialects import chatomon as dialect
from turnscope_collector.export import ExportConfig, Exporter, is_switched_off
from turnscope_collector.export.recent_turns import recent_turns

logger = logging.getLogger("turnscope.chatomon")

_SCOPE = InstrumentationScope("turnscope")
_REMEMBERED_TURNS = 10_000
_JUST_NOW_NS = 5 * 10**9
_OUTCOMES = {
    **dict.fromkeys(("answered", "orbital_response"), "answered"),
    **dict.fromkeys(("blocked", "guided_refusal", "fallback_refusal"), "refused"),
}
_ABORTS = {
    "CancelledError": "cancelled",
    "LlmCallsLimitExceededError": "budget_exceeded",
    # chatomon says this of a pause and of a callback's reply too. ADK's spans may know which.
    "RuntimeError": None,
}


# Only labels are read. Messages, drafts, guidance and error texts never are.
class _Result(msgspec.Struct):
    name: str
    action: str
    reason: str | None = None
    escalate: bool = False
    duration_ms: float = 0.0
    error_type: str | None = None


class _Attempt(msgspec.Struct):
    results: list[_Result] = []
    decision: str | None = None


class _Report(msgspec.Struct):
    turn_id: str
    started_at: datetime
    duration_ms: float
    final_action: str
    conversation_id: str | None = None
    atom_name: str | None = None
    error_type: str | None = None
    input: list[_Result] = []
    output: list[_Attempt | list[_Result]] = []  # bare lists in older revisions


@dataclass
class _Seen:
    """What chatomon's spans showed of one turn."""

    parent: trace.SpanContext | None = None
    trace_id: int = 0
    resource: Resource | None = None
    checks: list[tuple[str, int | None]] = field(default_factory=list)  # span name and start


class ChatomonSink:
    """`Atom(..., on_turn=ChatomonSink(store="traces"))`. It neither blocks nor raises."""

    def __init__(
        self,
        *,
        store: str | os.PathLike[str] | None = None,
        endpoint: str | None = None,
        export: ExportConfig | None = None,
        tracer_provider: TracerProvider | None = None,
    ) -> None:
        """`tracer_provider` is the one that chatomon writes to, when that is not the global one."""
        config = export or ExportConfig()
        if store or endpoint:
            config = replace(config, store=store, endpoint=endpoint)
        self.exporter = None if is_switched_off() else Exporter(config)
        self.unreadable_reports = 0
        self._resource = Resource.create()
        if self.exporter:
            recent_turns.is_wanted = True
            _memory.watch(tracer_provider or trace.get_tracer_provider())

    def __call__(self, report: Any) -> Awaitable[None] | None:
        """Takes a TurnReport, or its JSON as a dict or as text."""
        if not self.exporter:
            return None
        _memory.watch(trace.get_tracer_provider())  # the app may have set up its tracing since
        try:
            spans = list(self._spans(_read(report)))
        except Exception as error:
            # chatomon would swallow the error, and with it the news that its format has changed.
            self.unreadable_reports += 1
            if self.unreadable_reports.bit_count() == 1:  # the 1st, 2nd, 4th, 8th…
                fault = error if isinstance(error, msgspec.DecodeError) else type(error).__name__
                logger.warning(
                    "turnscope cannot read a chatomon report (%s so far): %s.",
                    self.unreadable_reports,
                    fault,
                )
            return None
        for span in spans:
            self.exporter.on_end(span)
        return self.exporter.turn_ended() if self.exporter.flushes_each_turn else None

    def close(self) -> None:
        """Flushes. It also runs at exit."""
        if self.exporter:
            self.exporter.shutdown()

    def _spans(self, report: _Report) -> Iterator[ReadableSpan]:
        started_at = report.started_at.replace(tzinfo=report.started_at.tzinfo or UTC)
        start = round(started_at.timestamp() * 1e6) * 1000
        end = start + _nanoseconds(report.duration_ms)
        if not 0 < start <= end < 2**62:
            raise OverflowError
        seen = (
            _memory.recall(report.turn_id)
            or _from_connector(report, start, end)
            or _from_current_span(report, end)
        )
        # Ids come from the report, so that one sent twice is stored once.
        trace_id = seen.trace_id or _number(report.turn_id, 16)

        def span(
            name: str, index: int, parent: Any, times: tuple[int, int], **facts: Any
        ) -> ReadableSpan:
            facts |= {"session_id": report.conversation_id, "agent": report.atom_name}
            facts["turn_id"] = report.turn_id
            return ReadableSpan(
                name,
                trace.SpanContext(trace_id, _number(f"{report.turn_id}/{index}", 8), False),
                parent,
                seen.resource or self._resource,
                {f"turnscope.{key}": value for key, value in facts.items() if value is not None},
                start_time=times[0],
                end_time=times[1],
                instrumentation_scope=_SCOPE,
            )

        outcome = _outcome(report)
        error_type = report.error_type if outcome else None
        turn = span(
            dialect.REPORT_SPAN,
            0,
            seen.parent,
            (start, end),
            outcome=outcome,
            error_type=error_type,
        )
        checks = list(_checks(report))
        for index, (result, facts) in enumerate(checks):
            name, began = seen.checks[index] if index < len(seen.checks) else (None, None)
            if began is None or name != f"chatomon.orbital {result.name}":
                # A report has no times. Input checks open a turn and output checks close it.
                if facts["stage"] == "input":
                    began = start + sum(_nanoseconds(r.duration_ms) for r, _ in checks[:index])
                else:
                    began = end - sum(_nanoseconds(r.duration_ms) for r, _ in checks[index:])
            began = min(max(began, start), end)
            times = (began, began + _nanoseconds(result.duration_ms))
            yield span(dialect.CHECK_SPAN, index + 1, turn.context, times, **facts)
        yield turn


def _read(report: Any) -> _Report:
    if isinstance(report, str | bytes):
        return msgspec.json.decode(report, type=_Report)
    values = report if isinstance(report, Mapping) else report.model_dump(mode="json")
    return msgspec.convert(values, _Report)


def _outcome(report: _Report) -> str | None:
    if report.final_action == "aborted" and report.error_type:
        return _ABORTS.get(report.error_type, "failed")
    return _OUTCOMES.get(report.final_action)


def _checks(report: _Report) -> Iterator[tuple[_Result, dict[str, Any]]]:
    chains: list[tuple[int | None, list[_Result], bool]] = [(None, report.input, False)]
    for draft, attempt in enumerate(report.output, 1):
        if isinstance(attempt, list):
            chains.append((draft, attempt, draft < len(report.output)))
        else:
            chains.append((draft, attempt.results, attempt.decision == "regenerate"))
    for number, results, is_sent_back in chains:
        for result in results:
            verdict = dialect.verdict(result.action, result.escalate)
            yield (
                result,
                {
                    "check_name": result.name,
                    "stage": "output" if number else "input",
                    "verdict": "regenerate" if is_sent_back and verdict == "block" else verdict,
                    "reason": result.reason,
                    "draft": number,
                    "status": dialect.status(result.error_type),
                    "error_type": result.error_type,
                },
            )


def _from_connector(report: _Report, start: int, end: int) -> _Seen | None:
    """Without a tracer provider chatomon leaves no spans, but the connector may know the turn."""
    place = recent_turns.find(report.conversation_id, start, end)
    return _Seen(place.span, place.span.trace_id, place.resource) if place else None


def _from_current_span(report: _Report, end: int) -> _Seen:
    """A cancellation may be reported late, and a file read later, under some other turn's span."""
    current = trace.get_current_span().get_span_context()
    is_live = report.error_type != "CancelledError" and abs(time.time_ns() - end) < _JUST_NOW_NS
    return _Seen(current, current.trace_id) if is_live and current.is_valid else _Seen()


def _nanoseconds(milliseconds: float) -> int:
    return max(round(milliseconds * 1e6), 0)


def _number(text: str, size: int) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=size).digest())


class _Memory(SpanProcessor):
    """Only reads the app's spans. One serves every sink, since a provider cannot drop it again."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._turns: OrderedDict[object, _Seen] = OrderedDict()
        self._providers: weakref.WeakSet[TracerProvider] = weakref.WeakSet()

    def watch(self, provider: object) -> None:
        with self._lock:
            if isinstance(provider, TracerProvider) and provider not in self._providers:
                self._providers.add(provider)
                provider.add_span_processor(self)

    def recall(self, turn_id: str) -> _Seen | None:
        return self._turns.get(turn_id)

    def on_end(self, span: ReadableSpan) -> None:
        if not span.name.startswith("chatomon.") or span.context is None:
            return
        if not (turn_id := (span.attributes or {}).get("chatomon.turn.id")):
            return
        with self._lock:
            seen = self._turns.setdefault(
                turn_id, _Seen(None, span.context.trace_id, span.resource)
            )
            if len(self._turns) > _REMEMBERED_TURNS:
                self._turns.popitem(last=False)
            if span.name.startswith("chatomon.orbital "):
                seen.checks.append((span.name, span.start_time))
            elif seen.parent is None:
                seen.parent = span.parent

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True  # None, in older SDKs, would end the flush of the app's later processors


_memory = _Memory()
