"""The catalog as rows, for `sql --schema`, the prompt and the MCP server."""

from turnscope_analysis import catalog
from turnscope_analysis.present.grid import list_text
from turnscope_analysis.query.errors import no_such_table
from turnscope_analysis.query.result import Result


def schema(table: str | None = None) -> Result:
    """Every column of one table, or of all."""
    if table and table.lower() not in (each.name for each in catalog.tables()):
        raise no_such_table(table)
    chosen = [catalog.table(table.lower())] if table else catalog.tables()
    rows = [(each.name, c.name, c.type, c.description) for each in chosen for c in each.columns]
    return Result(["table", "column", "type", "description"], ["VARCHAR"] * 4, list(rows))


def schema_text(table: str | None = None) -> str:
    lines, current = [], None
    rows = schema(table).rows
    for name, column, kind, description in rows:
        if name != current:
            current, width = name, max(len(row[1]) for row in rows if row[0] == name)
            lines += ["", f"{name}: {catalog.table(name).grain}"]
        lines.append(f"  {column:{width}}  {kind:9}  {description}")
    return "\n".join(lines[1:])


def tables_text() -> str:
    return list_text([(table.name, table.grain) for table in catalog.tables()])
