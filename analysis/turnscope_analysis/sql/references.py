"""Which tables a user's SQL may read, so that only those need to be made."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from duckdb import DuckDBPyConnection

_LISTS_TABLES = re.compile(
    r"(^|;)\s*show\b|\b(information_schema|(duckdb|sqlite|pg)_(tables|views|columns|master))\b",
    re.IGNORECASE,
)


def tables_named(sql: str, tables: Iterable[str]) -> set[str]:
    """A quick guess that errs toward more tables. It suits those that cost little to make."""
    if _LISTS_TABLES.search(sql):
        return set(tables)
    return set(re.findall(r"\w+", sql.lower())).intersection(tables)


def tables_read(con: DuckDBPyConnection, sql: str, tables: Iterable[str]) -> set[str]:
    """Asks DuckDB's parser, so a string, an alias or a comment is not taken for a table.

    The parser shows only SELECT statements. For any other, the guess stands.
    """
    named = tables_named(sql, tables)
    if not named or _LISTS_TABLES.search(sql):
        return named
    with con.cursor() as cursor:  # so that an unfinished result on `con` stays as it is
        [(text,)] = cursor.execute("select json_serialize_sql($1::varchar)", [sql]).fetchall()
    parsed, read = json.loads(text), set()
    if parsed["error"]:
        return named
    for node in nodes_of(parsed):
        if node.get("type") == "TABLE_FUNCTION":
            # Such as query_table, or a user's own macro, which take a table's name as text.
            read |= tables_named(json.dumps(node["function"]), named)
        read.add(str(node.get("table_name", "")).strip('"').lower())
    return named & read


def nodes_of(tree: object) -> Iterator[dict[str, Any]]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict):
            yield node
            waiting += node.values()
        elif isinstance(node, list):
            waiting += node
