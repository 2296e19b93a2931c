"""Finds what limits the analysis of a store.

A finding is a query in this folder and its words in findings.toml. Each query reads the rows since
`$since`, and gives `service`, `count`, `example` and `detail`.
"""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from turnscope_analysis.store import Snapshot, damaged_files
from turnscope_collector.text import counted

_FOLDER = Path(__file__).parent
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
    """Examine the last `days` before the newest span, so that an old fault clears once mended."""
    words = tomllib.loads((_FOLDER / "findings.toml").read_text("utf-8"))
    extent = snapshot.rows(
        "select min(started_at) as first, max(started_at) as last "
        # One span from a clock that is years ahead must not hide all the others.
        "from (select started_at from spans union all select started_at from turns) "
        "group by started_at > now() + interval 1 day order by first limit 1"
    )
    since = max(extent[0]["first"], extent[0]["last"] - timedelta(days)) if extent else None
    findings = [
        _worded(code, words[code], row) for code in words for row in _faults(snapshot, code, since)
    ]
    findings.sort(key=lambda finding: _SEVERITIES.index(finding.severity))
    span_count, turn_count = (
        snapshot.rows(f"select count(*) as n from {table} where started_at >= ?", [since])[0]["n"]
        for table in ("spans", "turns")
    )
    return Diagnosis(span_count, turn_count, since, findings)


def _faults(snapshot: Snapshot, code: str, since: datetime | None) -> Iterator[dict[str, Any]]:
    if code == "damaged_file":
        for file in damaged_files(snapshot.location):
            yield {"count": 1, "example": file.path, "detail": file.reason}
    elif code == "empty_store":
        if since is None:
            yield {"count": 0}
    elif since is not None:
        parameters: dict[str, object] = {"since": since}
        if code == "stored_content":
            parameters["content_keys"] = _content_keys(snapshot, since)
        query = (_FOLDER / f"{code}.sql").read_text("utf-8")
        yield from snapshot.rows(f"from (\n{query}) order by count desc, service", parameters)


def _content_keys(snapshot: Snapshot, since: datetime) -> list[str]:
    from turnscope_collector.dialects import is_content  # loads Arrow

    keys = snapshot.rows(
        "select distinct unnest(map_keys(attributes)) as key from spans where started_at >= $since "
        "union select unnest(flatten(list_transform("
        "json_extract(events, '$[*].attributes'), lambda each: json_keys(each)))) "
        "from spans where started_at >= $since and events is not null",
        {"since": since},
    )
    return [row["key"] for row in keys if is_content(row["key"])]


def _worded(code: str, words: dict[str, Any], row: dict[str, Any]) -> Finding:
    values = {"count": counted(row["count"], *words["unit"]), "detail": row.get("detail")}
    title, effect, remedy = (
        words[part].format_map(values) for part in ("title", "effect", "remedy")
    )
    service, example = row.get("service"), row.get("example")
    return Finding(code, words["severity"], service, title, effect, remedy, row["count"], example)
