"""Makes the public tables from what detection found and what people decided about it."""

from collections.abc import Sequence
from datetime import datetime
from typing import get_args

import msgspec
from duckdb import DuckDBPyConnection

from turnscope_analysis import catalog
from turnscope_analysis.incidents.folder import MODELS
from turnscope_analysis.sql.json_rows import json_rows


class State(msgspec.Struct):
    """What decisions say of one incident. The catalog describes the fields that are columns."""

    incident_id: str
    status: str | None = None  # None leaves it to the turns: resolved if it has recovered
    status_note: str | None = None
    decided_at: datetime | None = None
    reopened_because: str | None = None
    acknowledged_at: datetime | None = None
    acknowledged_by: str | None = None
    resolved_at: datetime | None = None
    resolved_by: str | None = None
    muted_at: datetime | None = None
    muted_by: str | None = None
    muted_until: datetime | None = None
    mute_reason: str | None = None
    is_unmuted: bool = False  # though the settings mute it


_STATE_COLUMNS = {
    field.name: "TIMESTAMP"
    if datetime in get_args(field.type)
    else "BOOLEAN"
    if field.type is bool
    else "VARCHAR"
    for field in msgspec.structs.fields(State)
}
_VIEWS = {
    "incidents": "stored_incidents where not is_muted",
    "muted_incidents": "stored_incidents where is_muted",
    "incident_series": "stored_incident_series "
    "where incident_id in (select incident_id from stored_incidents where not is_muted)",
}


def create_public_tables(con: DuckDBPyConnection, states: Sequence[State]) -> None:
    """`con` has the tables that detection leaves."""
    decided = json_rows(_STATE_COLUMNS, states)
    query = MODELS.query("lifecycle/incidents", decided.parameters, {"states": decided.sql})
    con.execute(f"create or replace table stored_incidents as\n{query.sql}", query.parameters)
    for name, source in _VIEWS.items():
        columns = ", ".join(f'"{column.name}"' for column in catalog.table(name).columns)
        con.execute(f"create or replace view {name} as select {columns} from {source}")


def drop_public_tables(con: DuckDBPyConnection) -> None:
    for name in _VIEWS:
        con.execute(f"drop view if exists {name}")
    con.execute("drop table if exists stored_incidents")
