"""Runs the models, in order, and leaves the public tables."""

import re
from datetime import datetime, timedelta

import msgspec
from duckdb import DuckDBPyConnection

from turnscope_analysis import catalog
from turnscope_analysis.incidents.evidence import evidence_sql
from turnscope_analysis.incidents.queries import model
from turnscope_analysis.incidents.settings import IncidentSettings
from turnscope_analysis.incidents.wording import describe
from turnscope_analysis.rows import Row, rows
from turnscope_core.settings import Settings
from turnscope_core.times import utc_now

TABLES = ("incidents", "incident_series", "incident_coverage")

# Each model leaves a table of its file's name, which the later ones read.
MODELS = (
    "changes/hours",
    "changes/clock",
    "changes/readings",
    "changes/candidates",
    "changes/baselines",
    "changes/calendars",
    "changes/arrivals",
    "changes/traffic",
    "changes/surges",
    "changes/evidence",
    "changes/episodes",
    "changes/shifts",
    "changes/silences",
    "loops/suspect_turns",
    "loops/folded_turns",
    "explain/watched_hours",
    "explain/nearby_turns",
    "explain/changes",
    "explain/periods",
    "explain/skipped",
    "explain/compared_hours",
    "explain/spike_hours",
    "explain/second_rises",
    "explain/totals",
    "cost_split",
    "explain/comparisons",
    "explain/sided_turns",
    "explain/carriers",
    "explain/questions",
    "explain/subjects",
    "explain/histories",
    "explain/change_findings",
    "loops/loop_excess",
    "loops/loop_findings",
    "mutes",
    "findings",
)
WORDS = ("title", "summary", "metric", "unit", "evidence_sql")
# `{started_near: QUERY}` in a model keeps the rows that started on the days of the query's times.
_NEAR_TIMES = re.compile(r"\{started_near: ([^}]+)\}")


def create_incidents(
    con: DuckDBPyConnection, settings: Settings, now: datetime | None = None
) -> None:
    """Create or replace `TABLES` from the public tables on `con`. `now` is naive UTC."""
    section = settings.section("incidents", IncidentSettings)
    values = msgspec.structs.asdict(section) | {
        "now": now or utc_now(),
        "mutes": msgspec.json.encode(section.mute).decode(),
    }

    # Temporary tables belong to a cursor, so they cannot clash with the user's and go with it.
    with con.cursor() as workspace:

        def create(table: str, sql: str) -> None:
            used = {name: values[name] for name in re.findall(r"\$([a-z_]+)", sql)}
            workspace.execute(f"create or replace {table} as {sql}", used)

        workspace.execute(model("macros"))
        for name in MODELS:
            sql = _NEAR_TIMES.sub(lambda found: _near(workspace, found[1]), model(name))
            create(f"temp table {name.rpartition('/')[2]}", sql)
        create("table incident_series", model("series"))
        create("table incident_coverage", model("changes/coverage"))
        findings = rows(workspace, "from findings")
        values["words"] = msgspec.json.encode([_words(row) for row in findings]).decode()
        create("table incidents", _public_columns())


def _near(con: DuckDBPyConnection, times: str) -> str:
    """The days of a query's times as a literal filter, by which DuckDB skips whole files."""
    ranges: list[list[datetime]] = []
    query = (
        f"select distinct date_trunc('day', moment) from ({times}) as times(moment) order by all"
    )
    for (day,) in con.execute(query).fetchall():
        # A turn that began before midnight has passes after it.
        until = day + timedelta(days=1, hours=1)
        if ranges and day <= ranges[-1][1]:
            ranges[-1][1] = until
        else:
            ranges.append([day, until])
    terms = [f"started_at between timestamp '{low}' and timestamp '{high}'" for low, high in ranges]
    return f"({' or '.join(terms) or 'false'})"


def _words(finding: Row) -> Row:
    return {
        "incident_id": finding["incident_id"],
        "evidence_sql": evidence_sql(finding),
        **describe(finding),
    }


def _public_columns() -> str:
    sources = {name: f"words.{name}" for name in WORDS} | {
        "example_turn_id": "example_turn_ids[1]",
        "running_turns": "coalesce(running_turns, 0)",
    }
    columns = ", ".join(
        f"{sources.get(column.name, f'findings.{column.name}')}::{column.type} as {column.name}"
        for column in catalog.table("incidents").columns
    )
    shape = msgspec.json.encode([dict.fromkeys(("incident_id", *WORDS), "VARCHAR")]).decode()
    return f"""
        select {columns}
        from findings
        join (select unnest(from_json($words, '{shape}'), recursive := true)) as words
            using (incident_id)
        order by rank
    """
