"""Finds what limits the analysis of a store.

A finding is a query in this folder and its words in findings.toml. Each query reads the rows since
`$since`, and gives `service`, `count`, `example` and `detail`.
"""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any, Literal

from turnscope_analysis.sql import Row, SqlFolder
from turnscope_analysis.store import Snapshot, damaged_files
from turnscope_core.text import counted

_FOLDER = Path(__file__).parent
_QUERIES = SqlFolder(_FOLDER)
_SEVERITIES = ("problem", "limit", "note")


@dataclass(frozen=True)
class Finding:
    code: str
    # A problem makes numbers wrong, a limit leaves some unknown, and a note is worth knowing.
    severity: Literal["problem", "limit", "note"]
    service: str | None
    title: str
    effect: str
    remedy: str
    count: int
    example: str | None


@dataclass(frozen=True)
class Diagnosis:
    spans: int
    turns: int
    since: datetime | None
    findings: list[Finding]


def diagnose(snapshot: Snapshot, days: int = 7) -> Diagnosis:
    """Examine the last `days` before the newest span, so that an old fault clears once fixed."""
    extent = snapshot.rows(
        "select min(started_at) as first, max(started_at) as last "
        # One span from a clock that is years ahead must not hide all the others.
        "from (select started_at from spans union all select started_at from turns) "
        "group by started_at > now() + interval 1 day order by first limit 1"
    )
    since = max(extent[0]["first"], extent[0]["last"] - timedelta(days)) if extent else None
    findings = [_worded(code, row) for code in _words() for row in _faults(snapshot, code, since)]
    findings.sort(key=lambda finding: _SEVERITIES.index(finding.severity))
    span_count, turn_count = (
        snapshot.rows(f"select count(*) as n from {table} where started_at >= ?", [since])[0]["n"]
        for table in ("spans", "turns")
    )
    return Diagnosis(span_count, turn_count, since, findings)


def double_counting(snapshot: Snapshot, since: datetime, until: datetime) -> dict[str | None, str]:
    """Return a warning for each service whose calls were recorded again in other traces."""
    bounds = {"since": since, "until": until}
    # Such a copy is under no agent's span, and a store with no such turn needs no more reading.
    if not snapshot.rows(
        "select 1 from turns where started_at >= $since and started_at < $until "
        "and agent is null and pass_count > 0 limit 1",
        bounds,
    ):
        return {}
    return {
        row["service"]: (
            f"Totals are too high: two instrumentors each recorded {counted(row['count'], 'call')}"
            f"{' of ' + row['service'] if row['service'] else ''} ({row['detail']}). "
            "turnscope doctor says how to switch one off."
        )
        for row in reversed(_query(snapshot, "two_instrumentors", bounds))
    }


@cache
def _words() -> dict[str, Any]:
    return tomllib.loads((_FOLDER / "findings.toml").read_text("utf-8"))


def _query(snapshot: Snapshot, code: str, values: Mapping[str, object]) -> list[Row]:
    query = _QUERIES.query(code, values)
    return snapshot.rows(f"from (\n{query.sql}) order by count desc, service", query.parameters)


def _faults(snapshot: Snapshot, code: str, since: datetime | None) -> Iterator[Row]:
    if code == "damaged_file":
        for file in damaged_files(snapshot.location):
            yield {"count": 1, "example": file.path, "detail": file.reason}
    elif code == "empty_store":
        if since is None:
            yield {"count": 0}
    elif since is not None:
        values: dict[str, object] = {"since": since, "until": datetime.max}
        if code == "stored_content":
            values |= _content_parameters(snapshot, since)
        yield from _query(snapshot, code, values)


def _content_parameters(snapshot: Snapshot, since: datetime) -> dict[str, list[str]]:
    from turnscope_ingest.content import PLACEHOLDERS  # these load Arrow
    from turnscope_ingest.dialects import is_content

    keys = snapshot.rows(
        "select distinct unnest(map_keys(attributes)) as key from spans where started_at >= $since "
        "union select unnest(flatten(list_transform("
        "json_extract(events, '$[*].attributes'), lambda each: json_keys(each)))) "
        "from spans where started_at >= $since and events is not null",
        {"since": since},
    )
    content_keys = [row["key"] for row in keys if is_content(row["key"])]
    return {"content_keys": content_keys, "placeholders": list(PLACEHOLDERS)}


def _worded(code: str, row: Row) -> Finding:
    words = _words()[code]
    values = {"count": counted(row["count"], *words["unit"]), "detail": row.get("detail")}
    title, effect, remedy = (
        words[part].format_map(values) for part in ("title", "effect", "remedy")
    )
    service, example = row.get("service"), row.get("example")
    return Finding(code, words["severity"], service, title, effect, remedy, row["count"], example)
