"""Says why files that were loaded gave no turns, or no passes."""

from collections import defaultdict
from datetime import datetime
from typing import TYPE_CHECKING

from turnscope_analysis.doctor.switches import SIGN, client_remedy
from turnscope_analysis.sql import Row
from turnscope_analysis.store import Snapshot
from turnscope_core.text import counted

if TYPE_CHECKING:
    import pyarrow as pa

_FILES_NAMED = 3
_EMPTY_FILES = """
    select
        file, count(turn_id) as turns, coalesce(sum(tool_call_count), 0) as tool_calls,
        count(input_tokens) > 0 as has_usage
    from loaded
    left join turns using (trace_id)
    group by file
    having coalesce(sum(pass_count), 0) = 0 and not coalesce(bool_and(source = 'chatomon'), false)
    order by file
"""
_SENDERS = f"""
    select file, list(distinct {SIGN}) as signs, list_sort(list(distinct scope_name)) as scopes
    from (
        select distinct file, scope_name, dialect, resource
        from spans
        join loaded using (trace_id)
        where started_at >= $since and started_at < $until and list_contains($files, file)
    )
    group by file
"""


def explain_empty_files(
    snapshot: Snapshot, loaded: "pa.Table", since: datetime, until: datetime
) -> list[str]:
    """`loaded` has a row for each `file` and `trace_id`, whose spans began in this period."""
    snapshot.prepare(_EMPTY_FILES).register("loaded", loaded)
    if not (empty := {row["file"]: row for row in snapshot.rows(_EMPTY_FILES)}):
        return []
    files_by_reason = defaultdict(list)
    # A file whose spans the store left out has no row here.
    for senders in snapshot.rows(_SENDERS, {"since": since, "until": until, "files": list(empty)}):
        files_by_reason[_reason(empty[senders["file"]] | senders)].append(senders["file"])
    return sorted(f"{_named(files)} gave {reason}" for reason, files in files_by_reason.items())


def _reason(file: Row) -> str:
    signs = file["signs"]
    if not file["turns"]:
        scopes = ", ".join(list(filter(None, file["scopes"]))[:5])
        return (
            "no turns. No span is an agent's run or a model call, which needs a model and token "
            f"counts. {f'The spans came from: {scopes}. ' if scopes else ''}See `turnscope doctor`."
        )
    if file["has_usage"]:
        cause = "Its usage counts, but is a total with no span for each model call."
        remedy = client_remedy("summed_usage", signs)
    else:
        has = "tool calls" if file["tool_calls"] else "agents"
        cause = f"It has {has} and no model spans, so tokens and cost are unknown."
        remedy = client_remedy("no_model_spans", signs)
    return f"no passes. {cause} {remedy or 'If the agent asked a model, instrument its client.'}"


def _named(files: list[str]) -> str:
    more = len(files) - _FILES_NAMED
    named = ", ".join(sorted(files)[:_FILES_NAMED])
    return f"{named} and {counted(more, 'more file')}" if more > 0 else named
