"""The sandbox's process: reads one request on stdin, and answers on stdout."""

import os
import pickle
import re
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import duckdb
import msgspec

from turnscope_analysis.pipeline import LiveSnapshot
from turnscope_analysis.query.errors import QueryError, explained
from turnscope_analysis.query.result import Cells, Result, heading, stream
from turnscope_analysis.query.sandbox import OUT_OF_MEMORY, OUT_OF_TIME, Limits, too_large
from turnscope_analysis.store.directory import Directory
from turnscope_analysis.store.manifest import Manifest
from turnscope_core.errors import TurnscopeError
from turnscope_core.settings import Settings
from turnscope_ingest.storage import Files, open_files

# As a subquery, the text cannot hold a COPY or an INSERT, which at the top level a WITH can.
_WRAPPER = "from query($sql) limit $rows"
_WRAPPER_IN_ERROR = re.compile(r"\nLINE 1: from query\(.*\n *\^+")
_WATCH_SECONDS = 0.01


def main() -> None:
    # SQL can have DuckDB log to stdout, so the answer takes a descriptor of its own.
    reply = os.fdopen(os.dup(1), "wb")
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    description, sql, limits = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_watch, args=(limits,), daemon=True).start()
    answer: Result | TurnscopeError
    try:
        answer = _answer(description, sql, limits)
    except QueryError as error:
        answer = QueryError(_WRAPPER_IN_ERROR.sub("", str(error)))
    except TurnscopeError as error:
        answer = error
    except MemoryError:
        answer = too_large(limits)
    except Exception as error:  # such as a value that Python cannot hold
        answer = QueryError(f"The query failed: {error!r}.\nTry it with `turnscope sql`.")
    with reply:
        pickle.dump(answer, reply)
    os._exit(0)  # DuckDB would first finish the rows that were not fetched


def _answer(description: Mapping[str, Any], sql: str, limits: Limits) -> Result:
    snapshot = _read_only_snapshot(description)
    with explained(snapshot):
        _require_one_select(sql)
        con = snapshot.prepare_once(sql)
        _lock(con, snapshot.paths(), limits)
        try:
            executed = con.execute(_WRAPPER, {"sql": sql, "rows": limits.rows + 1})
            return _fetch(executed, limits)
        except duckdb.OutOfMemoryException:
            raise too_large(limits) from None
        except duckdb.PermissionException:
            raise QueryError(
                "SQL here reads the store's tables and nothing else.\n"
                "For other files, use `turnscope sql`."
            ) from None


class _Pathless:
    """A store's files as if they were objects, which DuckDB reaches only through a file system
    that cannot write. A local path that it may read, it may also overwrite.
    """

    root = None

    def __init__(self, directory: Directory) -> None:
        self._holder, self.location = directory.holder, directory.store.location
        self.scan = directory.store.scan

    def read(self, name: str, start: int = 0, end: int | None = None) -> bytes:
        return self._holder(name).read(name, start, end)

    def exists(self, name: str) -> bool:
        return self._holder(name).exists(name)


def _read_only_snapshot(description: Mapping[str, Any]) -> LiveSnapshot:
    overlay = description["overlay"] and open_files(description["overlay"])
    files = _Pathless(Directory(open_files(description["location"]), overlay))
    manifest = msgspec.convert(description["manifest"], Manifest)
    snapshot = LiveSnapshot(
        Directory(cast(Files, files)), manifest, Settings(description["settings"])
    )
    snapshot.may_publish = False
    return snapshot


def _require_one_select(sql: str) -> None:
    kinds = [statement.type for statement in duckdb.connect().extract_statements(sql)]
    if kinds == [duckdb.StatementType.SELECT]:
        return
    if not kinds:
        raise QueryError("The query is empty. Try: from turns limit 5")
    pivot = " A PIVOT must list its values: on outcome in ('failed', 'answered')."
    raise QueryError(
        "SQL here is read-only: one SELECT at a time."
        f"{pivot if duckdb.StatementType.MULTI in kinds else ''}\n"
        "For other statements, use `turnscope sql`."
    )


def _lock(con: duckdb.DuckDBPyConnection, paths: list[str], limits: Limits) -> None:
    """`paths` are served by a file system that cannot write, and no other is left."""
    con.execute("set allowed_paths = $paths::varchar[]", {"paths": paths})
    con.execute(f"""
        set autoinstall_known_extensions = false;
        set autoload_known_extensions = false;
        set temp_directory = '';
        set memory_limit = '{limits.memory_mib * 3 // 4}MiB';
        set threads = {min(os.cpu_count() or 1, 4)};
        set enable_external_access = false;
        set disabled_filesystems = 'LocalFileSystem';
        set lock_configuration = true;
    """)


def _fetch(executed: duckdb.DuckDBPyConnection, limits: Limits) -> Result:
    columns, types = heading(executed)
    rows: list[Cells] = []
    size = 0
    for row in stream(executed):
        size += len(pickle.dumps(row))
        if len(rows) == limits.rows or size > limits.result_bytes:
            return Result(columns, types, rows, is_truncated=True)
        rows.append(row)
    return Result(columns, types, rows)


def _watch(limits: Limits) -> None:
    """The parent keeps time too. This ends a worker whose parent was killed."""
    deadline = time.monotonic() + limits.seconds
    while time.monotonic() < deadline:
        if _resident_bytes() > limits.memory_mib << 20:
            os._exit(OUT_OF_MEMORY)
        time.sleep(_WATCH_SECONDS)
    os._exit(OUT_OF_TIME)


def _resident_bytes() -> int:
    if sys.platform == "win32":
        return 0  # DuckDB's own limit is all there is
    import resource

    # On Linux, getrusage would start from the parent's peak.
    with suppress(OSError):
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * resource.getpagesize()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak << 10


if __name__ == "__main__":
    main()
