"""Runs the SQL of someone who owns the machine: any statement, with no limits."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from duckdb import DuckDBPyConnection, StatementType

from turnscope_analysis.query.errors import QueryError
from turnscope_analysis.store import Snapshot

_GIVE_ROWS = (
    StatementType.SELECT,
    StatementType.EXPLAIN,
    StatementType.PRAGMA,
    StatementType.CALL,
    StatementType.EXECUTE,
    StatementType.MULTI,  # PIVOT
)


class Script:
    """One or more statements. The last gives the result. Use it inside `errors.explained`."""

    def __init__(self, snapshot: Snapshot, sql: str, parameters: Mapping[str, str]) -> None:
        for text in (sql, *parameters.values()):
            text.encode()  # DuckDB would answer bytes that are not UTF-8 with a TypeError
        self._con, self._parameters = snapshot.prepare_once(sql), parameters
        self._statements = self._con.extract_statements(sql)
        if not self._statements:
            raise QueryError('The query is empty. Try: turnscope sql "from turns limit 5"')
        named = {name for each in self._statements for name in each.named_parameters}
        if missing := sorted(named - parameters.keys()):
            raise QueryError(f"The query needs ${missing[0]}. Pass --param {missing[0]}=VALUE.")
        if unused := sorted(parameters.keys() - named):
            raise QueryError(f"The query has no ${unused[0]}. Correct or remove that --param.")

    @property
    def gives_rows(self) -> bool:
        return self._statements[-1].type in _GIVE_ROWS

    @property
    def is_plan(self) -> bool:
        return self._statements[-1].type == StatementType.EXPLAIN

    def execute(self) -> DuckDBPyConnection:
        self._execute_earlier()
        return self._con.execute(self._statements[-1], self._values(-1))

    def interrupt(self) -> None:
        """Stop the running statement. Call this from another thread."""
        self._con.interrupt()

    def write_parquet(self, out: BinaryIO) -> None:
        if not self.gives_rows:
            raise QueryError("The last statement gives no rows to write. End with a SELECT.")
        self._execute_earlier()
        relation = self._con.sql(self._statements[-1].query, params=self._values(-1))
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "result.parquet")
            relation.write_parquet(os.fspath(file), compression="zstd")
            with file.open("rb") as written:
                shutil.copyfileobj(written, out)

    def _execute_earlier(self) -> None:
        for position, statement in enumerate(self._statements[:-1]):
            self._con.execute(statement, self._values(position)).fetchall()

    def _values(self, position: int) -> dict[str, str] | None:
        names = self._statements[position].named_parameters
        return {name: self._parameters[name] for name in names} or None
