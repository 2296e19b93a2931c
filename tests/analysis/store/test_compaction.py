import time
from datetime import UTC, datetime, timedelta

import msgspec

from turnscope_analysis.store.compaction import MAX_ROWS, next_merge
from turnscope_analysis.store.manifest import Manifest, Segment, TableFile

TODAY = datetime.now(UTC).date() + timedelta(days=1)  # a day that cannot end during the test


def segment(rows, day=TODAY, age=0, shape="a", **more):
    file = TableFile(rows, 50 * rows, shape, None, None)
    return Segment(Manifest().new_id(), "spans", day, time.time() - age, {"spans": file}, **more)


def test_a_busy_day_keeps_few_files_and_rewrites_each_row_few_times():
    manifest, rewritten, most_files = Manifest(), 0, 0
    for _ in range(2000):
        manifest = manifest.replacing([], [segment(500)])
        while sources := next_merge(manifest):
            rows = sum(source.rows for source in sources)
            manifest, rewritten = manifest.replacing(sources, [segment(rows)]), rewritten + rows
        most_files = max(most_files, len(manifest.segments))
    assert most_files <= 30
    assert rewritten <= 3 * 2000 * 500


def test_a_past_day_is_filled_to_the_cap_once_it_is_quiet():
    day = TODAY - timedelta(days=3)
    quiet = [segment(rows, day, age=7200) for rows in (10, MAX_ROWS // 2, MAX_ROWS - 1)]
    assert {s.id for s in next_merge(Manifest(segments=quiet))} == {quiet[0].id, quiet[1].id}
    assert next_merge(Manifest(segments=[*quiet, segment(1, day)])) == []


def test_days_and_shapes_are_never_mixed():
    apart = [segment(1), segment(1, shape="b"), segment(1, TODAY + timedelta(days=1))]
    assert next_merge(Manifest(segments=apart), fully=True) == []


def test_a_large_segment_is_rewritten_only_when_much_of_it_is_dropped():
    few = segment(MAX_ROWS, dropped_id="x", dropped_keys=100)
    many = msgspec.structs.replace(few, dropped_keys=MAX_ROWS // 2)
    assert next_merge(Manifest(segments=[few])) == []
    assert next_merge(Manifest(segments=[many])) == [many]
