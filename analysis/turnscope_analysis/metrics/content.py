"""The prompts, replies, arguments and results of a turn's calls, where they were captured."""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from turnscope_analysis.metrics.queries import metric_query
from turnscope_analysis.store import Snapshot
from turnscope_ingest.content import PLACEHOLDERS
from turnscope_ingest.dialects import is_content

Content = list[tuple[str, str]]  # where it was found, and the text

_ERROR_TEXTS = ("exception.message", "error.message")
_WRAPPER_LEAD = timedelta(minutes=1)  # a call's wrapper may begin before the turn's first call


def captured(snapshot: Snapshot, turn: dict[str, Any], call_ids: list[str]) -> dict[str, Content]:
    """Return the captured text by a call's span id. The turn's own id has its message and reply."""
    query = metric_query(
        "call_spans",
        trace_id=turn["trace_id"],
        first_at=turn["started_at"] - _WRAPPER_LEAD,
        last_at=turn["last_seen_at"],
        call_ids=call_ids,
    )
    found: dict[str, Content] = defaultdict(list)
    for span in snapshot.rows(query.sql, query.parameters):
        content = found[span["call_id"]]
        content += [entry for entry in _entries(span) if entry not in content]
    return {call_id: content for call_id, content in found.items() if content}


def _entries(span: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, text in (span["attributes"] or {}).items():
        if is_content(key) and text not in PLACEHOLDERS:
            yield key, text
    for event in json.loads(span["events"] or "[]"):
        for key, value in (event.get("attributes") or {}).items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            if (is_content(key) or key in _ERROR_TEXTS) and text not in PLACEHOLDERS:
                yield f"{event.get('name')}: {key}", text
    if span["status_message"]:
        yield "status message", span["status_message"]
