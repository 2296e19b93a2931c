"""The record of what was forgotten, which keeps a resend from bringing it back."""

import json
from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from turnscope_analysis.pipeline.history import History, drop_traces
from turnscope_analysis.store.faults import DamagedStoreError
from turnscope_analysis.store.manifest import Manifest, table_file
from turnscope_analysis.store.segments import Segments
from turnscope_ingest.storage.layout import RUN_REPAIR

# A row bars one trace, or every trace in which a subject appears up to a time.
_RECORD = pa.schema(
    [("trace_id", pa.string()), ("subject", pa.string()), ("until", pa.timestamp("us"))]
)
SUBJECT_COLUMNS = ["user_id", "session_id", "labels"]


def subject(*parts: str) -> str:
    """A hash of ("user_id", id), ("session_id", id) or ("labels", key, value)."""
    return sha256(json.dumps(parts).encode()).hexdigest()


def traces_of(rows: pa.Table, subjects: dict[str, datetime]) -> set[str]:
    """The traces of those spans or turns that name a subject and began by its time."""
    found: set[str] = set()
    for column in set(SUBJECT_COLUMNS) & set(rows.column_names):
        for value in pc.unique(rows[column]).drop_null().to_pylist():
            if times := [subjects[s] for s in _subjects_in(column, value) if s in subjects]:
                is_barred = (pc.field(column) == value) & (pc.field("started_at") <= max(times))
                barred = rows.select(["trace_id", "started_at", column]).filter(is_barred)
                found.update(barred["trace_id"].to_pylist())
    return found


def record(
    segments: Segments, manifest: Manifest, trace_ids: Iterable[str], subjects: dict[str, datetime]
) -> Manifest:
    rows: list[dict[str, object]] = [{"trace_id": trace_id} for trace_id in trace_ids]
    rows += [{"subject": name, "until": until} for name, until in subjects.items()]
    return _extended(segments, manifest, [pa.Table.from_pylist(rows, _RECORD)])


def union(segments: Segments, manifest: Manifest, others: list[Manifest]) -> Manifest:
    more = [_load(segments, o) for o in others if o.forgotten_id != manifest.forgotten_id]
    return _extended(segments, manifest, more) if more else manifest


def exclude(
    segments: Segments, manifest: Manifest, history: History, arrived: pa.Table
) -> tuple[Manifest, pa.Array]:
    """The arriving traces that must not be stored, and a manifest without their earlier spans."""
    barred = _load(segments, manifest)
    if not barred.num_rows:
        return manifest, pa.array([], pa.string())
    trace_ids = pc.unique(arrived["trace_id"])
    known = trace_ids.filter(pc.is_in(trace_ids, barred["trace_id"].combine_chunks()))
    named = barred.filter(pc.field("subject").is_valid()).sort_by("until").to_pylist()
    found = traces_of(arrived, {row["subject"]: row["until"] for row in named})
    fresh = pa.array(found - set(known.to_pylist()), pa.string())
    if len(fresh):
        # Spans that name nobody may have come first, and more may follow.
        manifest = drop_traces(segments, manifest, history.spans + history.traces, fresh)
        manifest = record(segments, manifest, fresh.to_pylist(), {})
    return manifest, pa.concat_arrays([known, fresh])


def _extended(segments: Segments, manifest: Manifest, more: list[pa.Table]) -> Manifest:
    rows = pa.concat_tables([_load(segments, manifest), *more])
    forgotten_id = manifest.new_id()
    distinct = rows.group_by(_RECORD.names).aggregate([])
    segments.write_small(table_file("forgotten", forgotten_id), distinct)
    return msgspec.structs.replace(manifest, forgotten_id=forgotten_id)


def _load(segments: Segments, manifest: Manifest) -> pa.Table:
    if not (name := manifest.forgotten_file):
        return _RECORD.empty_table()
    with segments.blaming(name, _lost):
        return segments.read_small(name).select(_RECORD.names).cast(_RECORD)


def _lost(fault: str) -> DamagedStoreError:
    return DamagedStoreError(
        f"{fault}. It lists what was forgotten, so new spans wait in the inbox. {RUN_REPAIR}"
    )


def _subjects_in(column: str, value: str) -> list[str]:
    if column != "labels":
        return [subject(column, value)]
    try:
        labels = msgspec.json.decode(value, type=dict[str, object])
    except msgspec.DecodeError:
        return []
    return [subject(column, key, str(text)) for key, text in labels.items()]
