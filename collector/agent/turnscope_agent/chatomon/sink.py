"""Sends each of chatomon's reports on as spans."""

import hashlib
import logging
import os
from collections.abc import Awaitable, Iterator, Mapping
from datetime import UTC
from typing import Any

import msgspec
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource

from turnscope_agent.chatomon.reports import Report, checks_of, outcome_of, read_report
from turnscope_agent.chatomon.traces import place_of, span_memory
from turnscope_agent.export import ExportConfig, ExportCounters, open_exporter
from turnscope_agent.export.config import Credential, with_destination
from turnscope_agent.export.recent_turns import recent_turns
from turnscope_agent.export.records import Record, resource_json
from turnscope_core import chatomon

logger = logging.getLogger("turnscope.chatomon")


class ChatomonSink:
    """`Atom(..., on_turn=ChatomonSink(store="traces"))`. It neither blocks nor raises."""

    def __init__(
        self,
        store: str | os.PathLike[str] | None = None,
        *,
        endpoint: str | None = None,
        headers: Mapping[str, str] | None = None,
        credential: Credential | None = None,
        export: ExportConfig | None = None,
        tracer_provider: trace.TracerProvider | None = None,
    ) -> None:
        """`tracer_provider` is the one that chatomon writes to, when that is not the global one."""
        config = with_destination(
            export, store=store, endpoint=endpoint, headers=headers, credential=credential
        )
        self._exporter = open_exporter(config)
        self.unreadable_reports = 0
        self._resource = Resource.create()
        if self._exporter:
            recent_turns.is_wanted = True
            span_memory.watch(tracer_provider or trace.get_tracer_provider())

    def __call__(self, report: Any) -> Awaitable[None] | None:
        """Takes a TurnReport, or its JSON as a dict or as text."""
        if not self._exporter:
            return None
        span_memory.watch(trace.get_tracer_provider())  # the app may have set up its tracing since
        try:
            spans = list(self._spans(read_report(report)))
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
            self._exporter.add(span)
        return self._exporter.turn_ended() if self._exporter.flushes_each_turn else None

    @property
    def counters(self) -> ExportCounters:
        """Spans exported, queued, spilled and dropped. All 0 while recording is switched off."""
        return self._exporter.counters if self._exporter else ExportCounters()

    def flush(self, timeout: float = 30.0) -> bool:
        """Send what is queued. False if some of it had not left after `timeout` seconds."""
        return self._exporter.force_flush(timeout) if self._exporter else True

    def close(self) -> None:
        """Flushes. It also runs at exit."""
        if self._exporter:
            self._exporter.shutdown()

    def _spans(self, report: Report) -> Iterator[Record]:
        started_at = report.started_at.replace(tzinfo=report.started_at.tzinfo or UTC)
        start = round(started_at.timestamp() * 1e6) * 1000
        end = start + _nanoseconds(report.duration_ms)
        if not 0 < start <= end < 2**62:
            raise OverflowError
        seen = place_of(report, start, end)
        # Ids come from the report, so that one sent twice is stored once.
        trace_id = seen.trace_id or _number(report.turn_id, 16)

        resource = resource_json(seen.resource or self._resource)
        shared = {
            "turn_id": report.turn_id,
            "session_id": report.conversation_id,
            "agent": report.atom_name,
        }

        def span(
            name: str, index: int, parent: int, times: tuple[int, int], **facts: Any
        ) -> Record:
            span_id = _number(f"{report.turn_id}/{index}", 8)
            return Record(
                f"{trace_id:032x}", span_id, parent, name, *times, resource, facts | shared
            )

        outcome = outcome_of(report)
        error_type = report.error_type if outcome else None
        turn = span(
            chatomon.REPORT_SPAN,
            0,
            seen.parent.span_id if seen.parent else 0,
            (start, end),
            outcome=outcome,
            error_type=error_type,
        )
        checks = list(checks_of(report))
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
            yield span(chatomon.CHECK_SPAN, index + 1, turn.span_id, times, **facts)
        yield turn


def _nanoseconds(milliseconds: float) -> int:
    return max(round(milliseconds * 1e6), 0)


def _number(text: str, size: int) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=size).digest())
