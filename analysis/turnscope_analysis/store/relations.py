"""The SQL that presents a manifest's files as tables."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime

from turnscope_analysis import catalog
from turnscope_analysis.store.manifest import Manifest, Segment, table_file

# Each branch of a view states its time range, and DuckDB skips the files of a branch that a
# filter rules out. Each also costs planning time, so they grow with age: most queries are recent.
_NEWEST_FILES, _OLDER_FILES, _MOST_FULL_BRANCHES = 8, 32, 12


def stored_select(manifest: Manifest, table: str, url: Callable[[str], str]) -> str:
    """The live rows of one stored table. `url` says where DuckDB finds a file."""
    holders = [segment for segment in manifest.segments if table in segment.tables]
    holders.sort(key=lambda segment: (segment.tables[table].latest or datetime.max, segment.id))
    most = max(_OLDER_FILES, len(holders) // _MOST_FULL_BRANCHES)
    branches = defaultdict(list)
    for position, segment in enumerate(holders):
        newer = len(holders) - 1 - position
        age = (min(newer, most - 1) // _NEWEST_FILES).bit_length() + newer // most
        dropped_by = tuple(segment.key_columns) if segment.dropped_id else ()
        branches[age, segment.tables[table].shape, dropped_by].append(segment)
    # Matching by name lets files from a release with fewer columns read as NULL there.
    selects = (_branch(segments, table, url) for segments in branches.values())
    return "\nunion all by name\n".join([catalog.empty_select(table), *selects])


def _branch(segments: list[Segment], table: str, url: Callable[[str], str]) -> str:
    urls = [url(table_file(table, segment.id)) for segment in segments]
    sql = f"select * exclude (_segment) from {read_parquet(urls)}"
    if dropped := [url(segment.dropped_file) for segment in segments if segment.dropped_file]:
        keys = ", ".join(segments[0].key_columns)
        sql += f" anti join {read_parquet(dropped)} as dropped using (_segment, {keys})"
    files = [segment.tables[table] for segment in segments]
    times = [time for file in files for time in (file.earliest, file.latest) if time]
    if len(times) == 2 * len(files):
        sql += f" where started_at between timestamp '{min(times)}' and timestamp '{max(times)}'"
    return sql


def read_parquet(urls: list[str]) -> str:
    quoted = ("'" + url.replace("'", "''") + "'" for url in urls)
    return f"read_parquet([{', '.join(quoted)}], hive_partitioning = false)"
