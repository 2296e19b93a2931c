"""The `[retention]` settings, and the segments that they expire."""

from datetime import UTC, datetime
from typing import Annotated

import msgspec

from turnscope_analysis.store.manifest import Manifest, Segment
from turnscope_core.settings import Section

_Days = Annotated[int, msgspec.Meta(ge=1)]


class RetentionSettings(Section, frozen=True):
    days: _Days | None = None  # whole UTC days kept besides today; None keeps everything
    span_days: _Days | None = None  # the same for raw spans; None means `days`
    # How long a replaced file stays for readers. It must outlast the longest query.
    grace_minutes: Annotated[float, msgspec.Meta(ge=0)] = 15

    def __post_init__(self) -> None:
        if self.days and self.span_days and self.span_days > self.days:
            raise ValueError("`span_days` cannot be more than `days`")


def expired_segments(manifest: Manifest, retention: RetentionSettings) -> list[Segment]:
    today = datetime.now(UTC).date()
    limits = {"spans": retention.span_days or retention.days, "derived": retention.days}
    return [
        segment
        for segment in manifest.segments
        if (limit := limits[segment.kind]) and (today - segment.day).days > limit
    ]


def expire(manifest: Manifest, expired: list[Segment]) -> Manifest:
    if not expired:
        return manifest
    through = dict(manifest.expired_through)
    for segment in expired:
        through[segment.kind] = max(segment.day, through.get(segment.kind, segment.day))
    return msgspec.structs.replace(
        manifest.replacing(expired), expired_through=through, expired_in=manifest.number + 1
    )
