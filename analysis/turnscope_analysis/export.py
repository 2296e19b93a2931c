"""Copies the tables out as plain Parquet, and rewrites only the files whose rows have changed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from turnscope_analysis import catalog
from turnscope_analysis.store import Snapshot
from turnscope_collector.errors import TurnscopeError
from turnscope_collector.storage import Files, open_files

STATE_FILE = "_turnscope_export.json"  # readers of Parquet skip names that start so
# The other tables cross traces, so that a row can move from day to day. Each is one file.
BY_DAY = ("spans", *catalog.DERIVED_TABLES)


class _State(msgspec.Struct):
    store: str
    checksums: dict[str, str] = {}  # by file name


@dataclass
class Exported:
    written: list[str] = field(default_factory=list)
    rows: int = 0
    unchanged: int = 0
    deleted: list[str] = field(default_factory=list)
    outlived: list[str] = field(default_factory=list)  # older than all that the store still has


@dataclass(frozen=True)
class _Part:
    table: str
    day: date | None
    rows: int
    checksum: str

    @property
    def name(self) -> str:
        return _file_name(self.table, self.day)


def export(
    snapshot: Snapshot,
    destination: str,
    tables: Sequence[str] = (),
    *,
    since: date | None = None,
    prune: bool = False,
) -> Exported:
    """Days older than the store's oldest are left as an archive, unless `prune`."""
    files, done = open_files(destination), Exported()
    try:
        state = _load_state(files, _identity(open_files(snapshot.location)))
        for table in dict.fromkeys(tables or [each.name for each in catalog.tables()]):
            parts = list(_parts(snapshot, table, since))
            try:
                _delete_stale(snapshot, files, state, done, table, parts, since, prune)
                for part in parts:
                    _write(snapshot, files, state, done, part)
            finally:
                files.write(STATE_FILE, msgspec.json.encode(state))
    except OSError as error:
        raise TurnscopeError(
            f"Cannot export to {destination}: {error.strerror or error}. Check its permissions "
            "and the free space, and run the export again."
        ) from None
    return done


def _identity(files: Files) -> str:
    return str(files.root.resolve()) if files.root else files.location.rstrip("/")


def _load_state(files: Files, store: str) -> _State:
    if Path(_identity(files)).is_relative_to(store):
        raise TurnscopeError(f"{files.location} is inside the store. Export to another folder.")
    try:
        state = msgspec.json.decode(files.read(STATE_FILE), type=_State)
    except (FileNotFoundError, msgspec.DecodeError):
        return _State(store)  # every file is written again
    if state.store != store:
        raise TurnscopeError(
            f"{files.location} holds an export of another store, {state.store}. Choose another "
            f"folder, or delete its {STATE_FILE} if the store has only moved."
        )
    return state


def _parts(snapshot: Snapshot, table: str, since: date | None) -> Iterator[_Part]:
    columns = catalog.table(table).columns
    # Rounded, because a sum of doubles differs in its last digits from run to run.
    hashed = (f'round("{c.name}", 9)' if c.type == "DOUBLE" else f'"{c.name}"' for c in columns)
    day = "started_at::date" if table in BY_DAY else "null::date"
    where = f"where started_at >= '{since}'" if since and table in BY_DAY else ""
    found = snapshot.execute(
        f"select {day}, count(*), sum(hash(hash({', '.join(hashed)}))) from {table} {where} "
        f"{'group by 1 order by 1' if table in BY_DAY else ''}"
    ).fetchall()
    for part_day, rows, checksum in found:
        yield _Part(table, part_day, rows, f"{len(columns)}-{rows}-{checksum}")


def _delete_stale(
    snapshot: Snapshot,
    files: Files,
    state: _State,
    done: Exported,
    table: str,
    parts: list[_Part],
    since: date | None,
    prune: bool,
) -> None:
    """A day's last row can be forgotten, or move to the day before when a late span arrives."""
    first = _file_name(table, since or date.min)
    stale = {name for name in state.checksums if name.startswith(f"{table}/day=") and name >= first}
    if not (stale := stale - {part.name for part in parts}):
        return
    source = "spans" if table == "spans" else "turns"
    (oldest,) = snapshot.execute(f"select min(started_at)::date from {source}").fetchall()[0]
    for name in sorted(stale):
        if prune or name >= _file_name(table, oldest or date.max):
            files.delete([name])
            del state.checksums[name]
            done.deleted.append(name)
        else:
            done.outlived.append(name)


def _write(snapshot: Snapshot, files: Files, state: _State, done: Exported, part: _Part) -> None:
    if state.checksums.get(part.name) == part.checksum and files.exists(part.name):
        done.unchanged += 1
        return
    columns = ", ".join(map(_portable, catalog.table(part.table).columns))
    sql = f"select {columns} from {part.table}"
    if part.day:
        sql += f" where started_at >= '{part.day}' and started_at < '{part.day + timedelta(1)}'"
    with TemporaryDirectory() as folder:
        draft = Path(folder, "data.parquet")
        snapshot.execute(
            f"copy ({sql}) to $file (compression zstd)", {"file": str(draft)}
        ).fetchall()
        files.adopt(part.name, draft)
    state.checksums[part.name] = part.checksum
    done.written.append(part.name)
    done.rows += part.rows


def _portable(column: catalog.Column) -> str:
    """Only flat types, which every warehouse reads alike and with no options."""
    name = f'"{column.name}"'
    if column.type == "TIMESTAMP":
        return f"{name}::timestamptz as {name}"
    if column.type.startswith(("MAP", "STRUCT")) or column.type.endswith("[]"):
        return f"to_json({name})::varchar as {name}"
    return f"{name}::{'bigint' if column.type == 'TINYINT' else column.type} as {name}"


def _file_name(table: str, day: date | None) -> str:
    return f"{table}/day={day}/data.parquet" if day else f"{table}/data.parquet"
