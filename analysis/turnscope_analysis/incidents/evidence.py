"""What lets a reader check an incident: a query that shows it, and the pass to look at."""

from datetime import datetime, timedelta

from duckdb import DuckDBPyConnection

from turnscope_analysis.rows import Row

HOUR = timedelta(hours=1)

# Per metric: which settled turns count, and the columns that reproduce the incident's numbers.
_MEASURES = {
    "cost": (
        "is_priced",
        "sum(cost_usd) as cost_usd",
        "avg(cost_usd) as cost_per_turn",
        "avg(pass_count) as passes_per_turn",
        "sum(input_tokens) / sum(pass_count) as input_per_pass",
        "sum(output_tokens) / sum(pass_count) as output_per_pass",
        "sum(cached_input_tokens) / sum(input_tokens) as cached_share",
    ),
    "duration": (
        "duration_ms is not null",
        "avg(duration_ms) as ms_per_turn",
        "avg(pass_count) as passes_per_turn",
        "sum(model_ms) / sum(pass_count) as model_ms_per_pass",
        "sum(tool_ms) / sum(pass_count) as tool_ms_per_pass",
        "sum(callback_ms) / sum(pass_count) as callback_ms_per_pass",
    ),
    "terminal": (
        "terminal_rate is not null",
        "sum(terminal_passes) / sum(pass_count) as terminal_rate",
        "avg(pass_count) as passes_per_turn",
    ),
    "history": (
        "first_input_tokens is not null",
        "avg(first_input_tokens) as first_input_tokens",
        "avg(first_history_length) as messages",
    ),
    "failure": ("", "avg((outcome in ('failed', 'budget_exceeded'))::int) as failed_share"),
    "tool_failure": ("tool_call_count > 0", "avg((failed_tool_calls > 0)::int) as failed_share"),
    "block": ("", "avg((blocked_checks > 0)::int) as blocked_share"),
    "regeneration": ("pass_count > 0", "avg((regenerations > 0)::int) as regenerated_share"),
    "degraded": ("is_degraded is not null", "avg(is_degraded::int) as degraded_share"),
}

# Per kind, else per cause: the order in which a turn's passes are to blame.
_BLAME = {
    "runaway_loop": "is_repeat desc, pass_index * if(is_repeat, 1, -1)",
    "untrimmed_history": "pass_index",
    "failure_burst": "status = 'ok', pass_index desc",
    "tool_failure_burst": """
        pass_index not in (
            select coalesce(pass_index, 0) from tool_calls
            where turn_id = $turn and status in ('error', 'timeout')
        ), pass_index""",
    "regeneration_burst": "attempts desc, pass_index",
    "slow_turns": "duration_ms desc",
    "history": "input_tokens desc",
    "output": "output_tokens desc",
    "cache": "input_tokens - coalesce(cached_input_tokens, 0) desc",
    "price": "cost_usd desc",
    "provider": "model_latency_ms desc",
    "tool": "tool_latency_ms desc",
    "callback": "callback_ms desc",
}


def offending_pass(
    con: DuckDBPyConnection, kind: str, cause: str | None, turn_id: str
) -> int | None:
    """The `pass_index` that best shows an incident in one of its turns, if any one pass does."""
    order = _BLAME.get(kind) or _BLAME.get(cause or "")
    if order is None:
        return None
    query = f"select pass_index from passes where turn_id = $turn order by {order} limit 1"
    found = con.execute(query, {"turn": turn_id}).fetchall()
    return int(found[0][0]) if found else None


def evidence_sql(finding: Row) -> str:
    if finding["metric"] in ("loop", "long"):
        return _suspect_turns(finding)
    if finding["metric"] == "traffic":
        return _hourly_turns(finding)
    return _before_and_during(finding)


def _suspect_turns(finding: Row) -> str:
    if finding["kind"] == "runaway_loop":
        columns = "loop_kind, loop_count, cost_usd, wasted_cost_usd"
        conditions = ["is_runaway", _equals("loop_tool", finding["subject"])]
    else:
        columns = "cost_usd"
        conditions = [
            "not is_runaway and not is_progress_visible",
            f"pass_count >= {finding['fewest_passes']}",
        ]
    period = f"started_at between '{finding['started_at']}' and '{finding['ended_at']}'"
    return (
        f"select turn_id, started_at, outcome, pass_count, {columns}\nfrom turns\n"
        f"{_where(finding, *conditions, period)}\norder by pass_count desc"
    )


def _hourly_turns(finding: Row) -> str:
    period = _within(finding["first_hour"] - timedelta(days=7), finding["last_hour"] + HOUR)
    return (
        "select date_trunc('hour', started_at) as hour, count(*) as turns, "
        f"sum(cost_usd) as cost_usd\nfrom turns\n{_where(finding, period)}\n"
        "group by all\norder by hour"
    )


def _before_and_during(finding: Row) -> str:
    counted, *columns = _MEASURES[finding["metric"]]
    start, end = finding["first_hour"], finding["last_hour"] + HOUR
    conditions = [
        "not is_open and not is_runaway",
        counted,
        _within(finding["before"]["first_hour"], end),
    ]
    length = (end - start) // HOUR
    if finding["before"]["is_same_hours"] and length < 24:
        hours = ", ".join(str((start.hour + offset) % 24) for offset in range(length))
        conditions.append(f"hour(started_at) in ({hours})")
    for since, until in finding["skipped"] or ():
        conditions.append(f"not ({_within(since, min(until, start))})")
    period = f"if(started_at < '{start}', 'baseline', 'incident') as period"
    selected = ",\n    ".join([period, "count(*) as turns", *columns])
    return (
        f"select\n    {selected}\nfrom turns\n{_where(finding, *conditions)}\n"
        "group by all\norder by period"
    )


def _where(finding: Row, *conditions: str) -> str:
    scope = ["service", "environment"] + ([] if finding["kind"] == "silence" else ["agent"])
    terms = [" and ".join(_equals(name, finding[name]) for name in scope), *conditions]
    return "where " + "\n    and ".join(filter(None, terms))


def _within(since: datetime, until: datetime) -> str:
    return f"started_at >= '{since}' and started_at < '{until}'"


def _equals(column: str, text: str | None) -> str:
    if text is None:
        return f"{column} is null"
    # Characters that would end the query or drive a terminal are spelt as numbers.
    quoted = "".join(
        character if character.isprintable() else f"' || chr({ord(character)}) || '"
        for character in text.replace("'", "''")
    )
    return f"{column} = '{quoted}'"
