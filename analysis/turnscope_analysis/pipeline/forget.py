"""Removes the traces of a user, a session or a label from every file of a store."""

import time
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import pyarrow as pa

from turnscope_analysis.pipeline import forgotten, full_disk
from turnscope_analysis.pipeline.detect import without_copied_rows
from turnscope_analysis.pipeline.history import drop_traces, find
from turnscope_analysis.pipeline.maintainer import Maintainer
from turnscope_analysis.pipeline.reader import open_snapshot
from turnscope_analysis.store import cleanup
from turnscope_analysis.store.damaged import damaged_files
from turnscope_analysis.store.directory import Directory
from turnscope_analysis.store.manifest import Manifest
from turnscope_analysis.store.pins import can_see_readers, may_have_readers
from turnscope_analysis.store.snapshot import Snapshot
from turnscope_core.settings import Settings
from turnscope_core.times import utc_now
from turnscope_ingest.storage import Location

READER_WAIT_SECONDS = 10.0
_LIVE_DRAFT_SECONDS = 60

# Spans name subjects that never made a turn, and turns outlive their spans.
_MATCHING = """
    with wanted_labels as (
        select unnest($label_keys::varchar[]) as key, unnest($label_values::varchar[]) as value
    ),
    named as (
        select trace_id, user_id, session_id, to_json(labels)::varchar as labels from turns
        union all
        select trace_id, user_id, session_id, labels from spans
    ),
    matching_labels as (
        select labels
        from (select distinct labels from named where exists (from wanted_labels)) as seen
        where exists (
            from wanted_labels
            where try(seen.labels::json::map(varchar, varchar))[key] = value
        )
    )
    select distinct trace_id from named
    where user_id in (select unnest($users::varchar[]))
        or session_id in (select unnest($sessions::varchar[]))
        or trace_id in (select unnest($traces::varchar[]))
        or labels in (from matching_labels)
"""
_EXTENT = """
    with chosen as (select unnest($1::varchar[]) as trace_id)
    select
        count(*) as turns,
        (select count(*) from spans semi join chosen using (trace_id)) as spans,
        min(started_at) as first_turn_at,
        max(started_at) as last_turn_at,
        coalesce(list(distinct service order by service) filter (service is not null), []) services
    from turns semi join chosen using (trace_id)
"""


@dataclass(frozen=True)
class Subjects:
    """A trace is chosen if it has any one of these."""

    users: tuple[str, ...] = ()
    sessions: tuple[str, ...] = ()
    labels: tuple[tuple[str, str], ...] = ()
    traces: tuple[str, ...] = ()

    def hashed(self) -> list[str]:
        return [
            *(forgotten.subject("user_id", user) for user in self.users),
            *(forgotten.subject("session_id", session) for session in self.sessions),
            *(forgotten.subject("labels", *label) for label in self.labels),
        ]


@dataclass(frozen=True)
class Forgotten:
    traces: int = 0
    turns: int = 0
    spans: int = 0
    first_turn_at: datetime | None = None
    last_turn_at: datetime | None = None
    services: list[str] = field(default_factory=list)
    is_erased: bool = False  # the files that held them have been deleted too
    unsearched_files: list[str] = field(default_factory=list)  # those set aside as damaged


def preview(location: Location, settings: Settings, subjects: Subjects) -> Forgotten:
    """What `forget` would remove."""
    with open_snapshot(location, settings) as snapshot:
        return _search(snapshot, subjects)[1]


def forget(
    location: Location, settings: Settings, subjects: Subjects, *, now: bool = False
) -> Forgotten:
    """With `now`, the replaced files are deleted even if a reader may be using them."""
    found = Forgotten()

    def remove(manifest: Manifest) -> Manifest:
        nonlocal found
        with Snapshot(Directory(files), manifest, settings) as snapshot:
            trace_ids, found = _search(snapshot, subjects)
        wanted = pa.array(trace_ids, pa.string())
        for kind in ("spans", "derived"):
            rows = list(find(segments, manifest, kind, wanted, ["trace_id", "span_id"]))
            manifest = drop_traces(segments, manifest, rows, wanted)
        until = dict.fromkeys(subjects.hashed(), utc_now())
        manifest = forgotten.record(segments, manifest, {*trace_ids, *subjects.traces}, until)
        return without_copied_rows(manifest)  # the next detection makes them again

    def purge_one(manifest: Manifest) -> Manifest:
        for segment in manifest.segments:
            if segment.dropped_id:
                return manifest.replacing([segment], segments.merge(manifest.new_id(), [segment]))
        return manifest

    def purge() -> None:
        # Every such segment: rows replaced long ago, or by an interrupted run, may be theirs too.
        while any(segment.dropped_id for segment in maintainer.manifest.segments):
            full_disk.freeing(maintainer, lambda: maintainer.commit(purge_one))

    with Maintainer(location, settings) as maintainer, maintainer.session():
        files, segments = maintainer.files, maintainer.segments
        is_drained = full_disk.fits(maintainer.drain)
        full_disk.freeing(maintainer, lambda: maintainer.commit(remove))
        purge()
        if not is_drained:  # the disk was full. Their spans in the inbox are barred by now.
            full_disk.drain(maintainer, is_forgetting=True)
            purge()
        deadline = time.monotonic() + (READER_WAIT_SECONDS if can_see_readers(files) else 0)
        while not now and may_have_readers(files, before=maintainer.manifest.number):
            if time.monotonic() >= deadline:
                return found
            time.sleep(0.05)
        maintainer.clean_up(grace_seconds=0)
        if files.root:
            cleanup.remove_drafts(files.root, _LIVE_DRAFT_SECONDS)
    return replace(found, is_erased=True)


def _search(snapshot: Snapshot, subjects: Subjects) -> tuple[list[str], Forgotten]:
    parameters: dict[str, Any] = {
        "users": list(subjects.users),
        "sessions": list(subjects.sessions),
        "traces": list(subjects.traces),
        "label_keys": [key for key, _ in subjects.labels],
        "label_values": [value for _, value in subjects.labels],
    }
    trace_ids = [row["trace_id"] for row in snapshot.rows(_MATCHING, parameters)]
    [extent] = snapshot.rows(_EXTENT, [trace_ids])
    unsearched = [file.path for file in damaged_files(snapshot.location)]
    return trace_ids, Forgotten(traces=len(trace_ids), unsearched_files=unsearched, **extent)
