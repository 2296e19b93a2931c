"""Chooses the segments to merge, so that files stay few and a row is rewritten only a few times."""

import math
import time
from collections import defaultdict
from datetime import UTC, datetime

from turnscope_analysis.store.manifest import Manifest, Segment

MAX_ROWS = 500_000
MAX_BYTES = 128 << 20
# While a day is being written, only this many segments of like size merge. That bounds both the
# pause and the number of rewrites.
FAN_IN = 8
QUIET_SECONDS = 3600
MAX_DROPPED_SHARE = 0.25


def next_merge(manifest: Manifest, *, fully: bool = False) -> list[Segment]:
    """Segments that should become one, oldest first. Empty when there is nothing to gain."""
    days = defaultdict(list)
    for segment in manifest.segments:
        days[segment.kind, segment.day, segment.is_split].append(segment)
    for segments in days.values():
        if len(segments) == 1 and not segments[0].dropped_id:
            continue  # as on nearly every past day
        chosen = _fill(segments) if fully or _is_settled(segments) else _like_sized(segments)
        if chosen:
            return sorted(chosen, key=lambda segment: segment.id)
    return []


def _is_settled(segments: list[Segment]) -> bool:
    is_past = segments[0].day < datetime.now(UTC).date()
    return is_past and time.time() - max(s.written_at for s in segments) > QUIET_SECONDS


def _fullness(segment: Segment) -> float:
    return max(segment.rows / MAX_ROWS, segment.size / MAX_BYTES)


def _like_sized(segments: list[Segment]) -> list[Segment]:
    tiers = defaultdict(list)
    for segment in segments:
        # Rewriting a few hundred rows costs no more than rewriting one.
        tier = min(4, math.floor(-math.log(_fullness(segment), FAN_IN)))
        if tier >= 1:
            tiers[tier].append(segment)
        elif segment.dropped_keys > MAX_DROPPED_SHARE * segment.keys:
            return [segment]
    for tier_segments in tiers.values():
        if len(tier_segments) >= FAN_IN and len(chosen := _fill(tier_segments)) > 1:
            return chosen
    return []


def _fill(segments: list[Segment]) -> list[Segment]:
    """The smallest segments that fit in one, else one that has dropped rows."""
    remaining = sorted(segments, key=_fullness)
    while remaining:
        chosen: list[Segment] = []
        left_out = []
        shapes: dict[str, str] = {}
        room = 1.0
        for segment in remaining:
            own = {table: file.shape for table, file in segment.tables.items()}
            # Files from releases with different columns stay apart until a rebuild.
            fits = _fullness(segment) <= room and shapes | own == own | shapes
            if fits or not chosen:
                chosen.append(segment)
                shapes |= own
                room -= _fullness(segment)
            else:
                left_out.append(segment)
        if len(chosen) > 1 or chosen[0].dropped_id:
            return chosen
        remaining = left_out
    return []
