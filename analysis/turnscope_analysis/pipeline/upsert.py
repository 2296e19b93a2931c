"""Adds a batch of spans to the tables. Upserting the same spans again changes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from turnscope_analysis.derive import Models, Tables
from turnscope_analysis.pipeline import forgotten
from turnscope_analysis.pipeline.backlog import as_spans
from turnscope_analysis.pipeline.counts import Maintained
from turnscope_analysis.pipeline.derivation import (
    DATA_ERRORS,
    MODEL_INPUT,
    derive_tables,
    of_traces,
    underivable_traces,
    without_traces,
)
from turnscope_analysis.pipeline.duplicates import best_positions, distinct_spans
from turnscope_analysis.pipeline.history import History, drop_traces, find, stored_copies
from turnscope_analysis.pipeline.segment_writer import SegmentWriter
from turnscope_analysis.store.damaged import Reject
from turnscope_analysis.store.manifest import Manifest
from turnscope_analysis.store.segments import DamagedSegmentError, is_among
from turnscope_core.errors import TurnscopeError
from turnscope_core.settings import Settings
from turnscope_ingest.storage.inbox import encode

# Derived at once. That takes about 600 MB, however the traces were cut into batches.
MOST_SPANS = 250_000
_SORTED_BYTES = 6 << 20


@dataclass(frozen=True)
class Upserted:
    manifest: Manifest
    counts: Maintained = field(default_factory=Maintained)
    rejects: list[Reject] = field(default_factory=list)


class _TooLargeError(Exception):
    """The traces of a batch have too many spans, with those stored already."""


def upsert(writer: SegmentWriter, manifest: Manifest, arrived: pa.Table) -> Upserted:
    """Traces that cannot be taken become rejects, and never hold up the others."""
    trace_ids = pc.unique(arrived["trace_id"])
    try:
        return _upsert(writer, manifest, arrived)
    except DamagedSegmentError as error:
        held = writer.segments.index.held(error.segment, trace_ids.to_pylist())
        chosen, reason = pa.array(held, pa.string()), f"their traces are stored, but {error.fault}"
        if not held:
            raise
    except (_TooLargeError, MemoryError, duckdb.OutOfMemoryException) as error:
        chosen, reason = trace_ids[: len(trace_ids) // 2], None
        if len(trace_ids) == 1 and isinstance(error, _TooLargeError):
            chosen, reason = trace_ids, f"trace {trace_ids[0]} has over {MOST_SPANS:,} spans"
        elif not len(chosen):
            raise TurnscopeError(
                f"There is not enough memory to analyse trace {trace_ids[0]}. Nothing was lost. "
                "Run `turnscope maintain` with more."
            ) from None
    some, rest = of_traces(arrived, chosen), without_traces(arrived, chosen)
    first = (
        Upserted(manifest, rejects=[Reject.of_spans(encode(some), reason)])
        if reason
        else upsert(writer, manifest, some)
    )
    if not rest.num_rows:
        return first
    second = upsert(writer, first.manifest, rest)
    second.counts.add(first.counts)
    return replace(second, rejects=first.rejects + second.rejects)


def _upsert(writer: SegmentWriter, manifest: Manifest, arrived: pa.Table) -> Upserted:
    con, segments, settings = (
        writer.connection,
        writer.segments,
        manifest.effective(writer.settings),
    )
    arrived = distinct_spans(con, arrived)
    trace_ids = pc.unique(arrived["trace_id"])
    known = list(find(segments, manifest, "derived", trace_ids))
    room = MOST_SPANS - sum(pc.sum(rows["span_count"]).as_py() for _, rows in known)
    # A lone trace is judged below, without its resent and forgotten spans.
    if len(trace_ids) > 1 and arrived.num_rows > room:
        raise _TooLargeError
    history = History.of(segments, manifest, known)
    manifest, erased = forgotten.exclude(segments, manifest, history, arrived)
    wanted = without_traces(arrived, pa.concat_arrays([erased, history.frozen_traces()]))
    ignored = arrived.num_rows - wanted.num_rows
    stored = stored_copies(segments, history, wanted)
    spans = _news(con, wanted, stored)
    if not spans.num_rows:
        return Upserted(manifest, Maintained(ignored_spans=ignored))
    if wanted.num_rows - stored.num_rows > room:
        raise _TooLargeError

    writer.release_memory()
    spans, tables, rejects = _derive(writer.models, spans, history, settings)
    writer.release_memory()
    touched = pc.unique(spans["trace_id"])
    replaced_spans = 0
    for segment, rows in history.spans:
        if (outdone := rows.filter(is_among(rows, spans))).num_rows:
            manifest = segments.drop(manifest, segment, outdone)
            replaced_spans += outdone.num_rows
    manifest = drop_traces(segments, manifest, history.traces, touched)
    for day, rows in _by_day({**tables, "spans": spans}, history):
        written = segments.write(manifest.new_id(), "spans", day, _by_trace(rows.pop("spans")))
        written += segments.write(manifest.new_id(), "derived", day, rows.items())
        manifest = manifest.replacing([], written)

    before = [of_traces(rows, touched) for _, rows in history.traces]
    counts = Maintained(
        new_spans=spans.num_rows - replaced_spans,
        traces=len(touched) - sum(rows.num_rows for rows in before),
        turns=tables["turns"].num_rows - sum(sum(r["turn_count"].to_pylist()) for r in before),
        ignored_spans=ignored,
    )
    return Upserted(manifest.remembering(settings), counts, rejects)


def _news(con: duckdb.DuckDBPyConnection, spans: pa.Table, stored: pa.Table) -> pa.Table:
    """The spans that have no stored copy, or that outdo it."""
    if not stored.num_rows:
        return spans
    is_stored = is_among(spans, stored)
    rivals = spans.filter(is_stored)
    best = best_positions(con, pa.concat_tables([stored, rivals]))
    better = pc.subtract(best.filter(pc.greater_equal(best, stored.num_rows)), stored.num_rows)
    return pa.concat_tables([spans.filter(pc.invert(is_stored)), rivals.take(better)])


def _derive(
    models: Models, spans: pa.Table, history: History, settings: Settings
) -> tuple[pa.Table, Tables, list[Reject]]:
    """The spans that can be derived, their traces' rows, and the spans that cannot."""
    earlier = history.all_spans()

    def attempt(new: pa.Table) -> Tables:
        kept = of_traces(earlier, pc.unique(new["trace_id"]))
        kept = kept.filter(pc.invert(is_among(kept, new)))
        whole = pa.concat_tables([kept, new.select(MODEL_INPUT.names)])
        return derive_tables(models, whole, settings)

    try:
        return spans, attempt(spans), []
    except DATA_ERRORS:
        attempt(spans.slice(0, 0))  # if this fails too, the fault is not in the spans
    faults = underivable_traces(attempt, spans)
    rejects = [
        Reject.of_spans(
            encode(of_traces(spans, pa.array([trace_id]))),
            f"trace {trace_id} cannot be analysed: {fault}",
        )
        for trace_id, fault in faults.items()
    ]
    sound = without_traces(spans, pa.array(faults, pa.string()))
    return sound, attempt(sound), rejects


def _by_trace(spans: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    """Spans of one trace share most values, so side by side they take far less room.

    Some traces at a time, in their order of arrival, since a sort copies its rows twice.
    """
    used = spans.select([c for c in spans.column_names if spans[c].null_count < spans.num_rows])
    traces = spans["trace_id"].combine_chunks().dictionary_encode()
    step = max(1, len(traces.dictionary) * _SORTED_BYTES // used.nbytes)
    parts = pc.divide(traces.indices, step)
    for part in pc.unique(parts):
        is_wanted = pc.equal(parts, part)
        first, last = pc.min_max(pc.indices_nonzero(is_wanted)).as_py().values()
        rows = used[first : last + 1].filter(is_wanted[first : last + 1])
        yield "spans", as_spans([rows.take(pc.sort_indices(traces.indices.filter(is_wanted)))])


def _by_day(tables: Tables, history: History) -> Iterator[tuple[date, Tables]]:
    """A trace goes under the latest day that it has reached, so no span outlives its rows."""
    traces = tables["traces"]
    days = traces["started_at"].cast(pa.date32())
    for segment, rows in history.traces:
        was_there = pc.is_in(traces["trace_id"], rows["trace_id"].combine_chunks())
        days = pc.if_else(was_there, pc.max_element_wise(days, pa.scalar(segment.day)), days)
    distinct = sorted(pc.unique(days).to_pylist())
    if len(distinct) == 1:
        yield distinct[0], tables
        return
    for day in distinct:
        trace_ids = traces["trace_id"].filter(pc.equal(days, day)).combine_chunks()
        yield day, {name: of_traces(rows, trace_ids) for name, rows in tables.items()}
