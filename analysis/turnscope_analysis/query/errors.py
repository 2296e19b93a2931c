"""Words DuckDB's errors: its own account of the cause, then our next step."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches

import duckdb

from turnscope_analysis import catalog
from turnscope_analysis.store import Snapshot
from turnscope_core.errors import TurnscopeError

_NO_TABLE = re.compile(r'Table with name "?(.+?)"? does not exist')
_NO_COLUMN = re.compile(r"Referenced column .* (not|was not) found|not have a column named")
_WRITES_TO_VIEW = re.compile(r"Can only \w+( from)? base table|is not an? table|is of type View")
_LONGEST_MESSAGE = 1500


class QueryError(TurnscopeError):
    """The SQL is at fault. The message has several lines, and may point at one with a caret."""


@contextmanager
def explained(snapshot: Snapshot) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # DuckDB's way to pass on Ctrl+C
            raise KeyboardInterrupt from None
        raise
    except duckdb.Error as error:
        snapshot.blame_files(error)
        raise QueryError(_message(error)) from None
    except (UnicodeError, OverflowError) as error:
        raise QueryError(
            f"The query or its result cannot be read: {error}. Send UTF-8 text, and cast unusual "
            "values to VARCHAR."
        ) from None


def no_such_table(name: str) -> QueryError:
    names = [table.name for table in catalog.tables()]
    close = get_close_matches(name.lower(), names, n=1)
    guess = f" Did you mean {close[0]}?" if close else ""
    return QueryError(f"There is no table named {name}.{guess}\nThe tables: {', '.join(names)}.")


def _message(error: duckdb.Error) -> str:
    cause = re.sub(r"\n{2,}", "\n", str(error).strip().expandtabs(1))[:_LONGEST_MESSAGE]
    if missing := _NO_TABLE.search(cause):
        # DuckDB would suggest only among the tables that this query has caused to be made.
        return str(no_such_table(missing[1]))
    if _WRITES_TO_VIEW.search(cause):
        return (
            "The store's tables are read-only. To remove data, use `turnscope forget`, or set "
            "[retention] in turnscope.toml."
        )
    if _NO_COLUMN.search(cause):
        return f"{cause}\n`turnscope sql --schema TABLE` lists a table's columns."
    if isinstance(error, duckdb.ParserException):
        return f"{cause}\nCorrect the query, which is DuckDB's SQL. Text goes in 'single quotes'."
    if isinstance(error, duckdb.OutOfMemoryException):
        return "The query ran out of memory. Filter on started_at, or select fewer columns."
    return f"{cause}\nCorrect the query and run it again."
