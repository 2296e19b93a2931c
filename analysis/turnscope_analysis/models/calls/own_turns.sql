-- One row per turn that the connector saw. Its TurnReport is the span with the role `turn`.
with ranked as (
    select *, (role = 'turn', started_at, span_id) as report_last from own_spans
)

select
    trace_id,
    turn_id,
    arg_max(turn_host_span_id, report_last) as turn_host_span_id,
    arg_max(session_id, report_last) as session_id,
    arg_max(user_id, report_last) as user_id,
    arg_max(labels, report_last) as labels,
    arg_max(service, report_last) as service,
    arg_max(environment, report_last) as environment,
    arg_max(release, report_last) as release,
    arg_max(coalesce(turn_agent, agent), report_last) as agent,
    min(started_at) as started_at,
    max(ended_at) as last_seen_at,
    not bool_or(role = 'turn') as is_open,
    arg_max(
        {
            'duration_ms': duration_ms,
            'outcome': coalesce(outcome, 'unknown'),
            'error_type': error_type,
            'resumes_turn_id': resumes_turn_id,
            'persist_failed': coalesce(persist_failed, false),
            'passes': reported_passes,
            'tool_calls': reported_tool_calls
        },
        report_last
    ) filter (where role = 'turn') as report
from ranked
group by trace_id, turn_id
