"""The manifest's record of what was made across traces, and of the hours that have changed since.

The store keeps these files and tracks their age. Only the pipeline knows what is in them.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta

import msgspec

from turnscope_ingest.storage import layout

FOLDER = "summaries"
_HOUR = timedelta(hours=1)

# From the start of one hour up to the start of a later one.
Hours = tuple[datetime, datetime]


class SummaryFile(msgspec.Struct, frozen=True, omit_defaults=True):
    table: str
    file: str  # its name in the folder
    size: int
    checksum: int  # CRC-32, since DuckDB writes and verifies none
    part: str = ""  # which rows it has, of a table that is kept in several files

    @property
    def name(self) -> str:
        return f"{layout.TABLES}/{FOLDER}/{self.file}"


class Summaries(msgspec.Struct, frozen=True, omit_defaults=True):
    files: tuple[SummaryFile, ...] = ()
    # For each stage, a hash of the code and the settings that made its files.
    recipes: dict[str, str] = {}
    changed_hours: tuple[Hours, ...] = ()  # in which turns were added, replaced or removed since
    made_at: datetime | None = None
    seconds: float = 0  # that it took to make them
    valid_until: datetime | None = None  # when the clock alone outdates them; None for never
    # When a maintainer that keeps running will have replaced them, if turns keep arriving.
    next_by: datetime | None = None

    def of_table(self, table: str) -> list[SummaryFile]:
        return [file for file in self.files if file.table == table]

    def with_changes(self, times: Iterable[tuple[datetime, datetime]]) -> "Summaries":
        """`times` has the first and the last start of each set of turns that changed."""
        more = ((_start_of_hour(first), _start_of_hour(last) + _HOUR) for first, last in times)
        merged: list[Hours] = []
        for since, until in sorted([*self.changed_hours, *more]):
            if merged and since <= merged[-1][1]:
                merged[-1] = (merged[-1][0], max(until, merged[-1][1]))
            else:
                merged.append((since, until))
        return msgspec.structs.replace(self, changed_hours=tuple(merged))


def _start_of_hour(moment: datetime) -> datetime:
    return moment.replace(minute=0, second=0, microsecond=0)
