"""Reads what is left of a segment, with or without the manifest that described it."""

import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from turnscope_analysis.store import integrity, inventory
from turnscope_analysis.store.decoding import UNDECODABLE, open_parquet
from turnscope_analysis.store.faults import Fault
from turnscope_analysis.store.manifest import Kind, Segment, TableFile, table_file
from turnscope_analysis.store.segments import FOOTER_KEY, SEGMENT_COLUMN, shape_of
from turnscope_ingest.storage import Files

# A file of release 0.1.0 does not name its segment's other tables, but its turns imply these.
_COUNTED_IN_TURNS = {
    "passes": "pass_count",
    "charges": "pass_count",
    "tool_calls": "tool_call_count",
    "branches": "branch_count",
}


class _Footer(msgspec.Struct):
    day: date | None = None
    tables: list[str] = []
    is_split: bool = False


@dataclass(frozen=True)
class Survivor:
    segment: Segment  # with only the tables that are sound
    # The tables whose files are not, with the shape of each where it is known.
    lacking: dict[str, str | None] = field(default_factory=dict)
    # Whether its rows are known to be the live ones. Otherwise later segments may replace some.
    is_exact: bool = False

    @property
    def lost_tables(self) -> list[str]:
        """Those that users read."""
        return sorted(self.lacking.keys() - {"traces"})

    @property
    def lost_files(self) -> list[str]:
        return [table_file(table, self.segment.id) for table in self.lacking]


def of_listed(segment: Segment, faults: set[str]) -> Survivor:
    """`faults` are the names of the files that are missing or damaged."""
    tables = {t: f for t, f in segment.tables.items() if table_file(t, segment.id) not in faults}
    lacking: dict[str, str | None] = {
        table: file.shape for table, file in segment.tables.items() if table not in tables
    }
    left = msgspec.structs.replace(segment, tables=tables)
    if segment.dropped_file not in faults:
        return Survivor(left, lacking, is_exact=not lacking)
    undropped = msgspec.structs.replace(
        left, dropped_id=None, dropped_keys=0, dropped_checksum=None
    )
    return Survivor(undropped, lacking)


def of_unlisted(files: Files, names: Iterable[str]) -> tuple[list[Survivor], list[Fault]]:
    """The segments that these table files belong to, and the files that cannot be read."""
    tables = defaultdict(list)
    for name in names:
        if inventory.folder_of(name) in inventory.SEGMENT_TABLES:
            tables[inventory.id_of(name)].append(inventory.folder_of(name))
    faults: list[Fault] = []
    return [_described(files, id_, each, faults) for id_, each in tables.items()], faults


def readable_spans(files: Files, survivor: Survivor) -> Iterator[pa.Table]:
    """The row groups of a damaged file of spans whose pages still match their checksums."""
    try:
        data = files.read(table_file("spans", survivor.segment.id))
    except FileNotFoundError:
        return
    with suppress(*UNDECODABLE):
        file = open_parquet(data)
        is_same_shape = survivor.lacking["spans"] in (None, shape_of(file.schema_arrow))
        for group in range(file.num_row_groups if is_same_shape else 0):
            with suppress(*UNDECODABLE):
                rows = file.read_row_group(group).drop_columns(SEGMENT_COLUMN)
                rows.validate(full=True)
                if not any(rows[key].null_count for key in ("trace_id", "span_id", "started_at")):
                    yield rows


def _described(files: Files, segment_id: str, found: list[str], faults: list[Fault]) -> Survivor:
    tables: dict[str, TableFile] = {}
    expected, day, is_split = set(found), None, False
    for table in found:
        name = table_file(table, segment_id)
        try:
            data = files.read(name)
        except FileNotFoundError:
            continue
        try:
            tables[table], footer = _table_file(table, data)
        except (*UNDECODABLE, msgspec.DecodeError):
            faults.append(Fault(name, "is damaged"))
        else:
            expected, day = expected | set(footer.tables), footer.day or day
            is_split |= footer.is_split
    kind: Kind = "spans" if "spans" in found else "derived"
    expected.add("spans" if kind == "spans" else "traces")
    faults += [Fault(table_file(t, segment_id), integrity.MISSING) for t in expected - set(found)]
    latest = max((file.latest for file in tables.values() if file.latest), default=datetime.max)
    segment = Segment(
        segment_id, kind, day or latest.date(), time.time(), tables, is_split=is_split
    )
    return Survivor(segment, dict.fromkeys(expected - tables.keys()))


def _table_file(table: str, data: bytes) -> tuple[TableFile, _Footer]:
    file = open_parquet(data)
    written = (file.metadata.metadata or {}).get(FOOTER_KEY.encode())
    footer = msgspec.json.decode(written, type=_Footer) if written else _Footer()
    times: list[datetime | None] = []
    for group in range(file.num_row_groups):
        rows = file.read_row_group(group)
        times += pc.min_max(rows["started_at"], skip_nulls=False).as_py().values()
        if "links" in rows.column_names:  # as `Segments.write` has it
            times.append(pc.max(rows["ended_at"]).as_py())
        if not written and table == "turns":
            footer.tables += [t for t, c in _COUNTED_IN_TURNS.items() if pc.sum(rows[c]).as_py()]
        elif not written and table == "traces" and pc.sum(rows["turn_count"]).as_py():
            footer.tables.append("turns")
    known = [each for each in times if each]
    first, last = (min(known), max(known)) if len(known) == len(times) else (None, None)
    shape = shape_of(file.schema_arrow)
    return TableFile(
        file.metadata.num_rows, len(data), shape, first, last, zlib.crc32(data)
    ), footer
