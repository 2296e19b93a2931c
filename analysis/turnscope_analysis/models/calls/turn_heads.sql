-- One row per turn: whose it is and how it ended, without its totals. An open turn has no outcome.
select
    trace_id, turn_id, service, environment, release, session_id, user_id, labels, agent,
    'turnscope' as source,
    started_at,
    last_seen_at,
    report.duration_ms as duration_ms,
    report.outcome as outcome,
    report.error_type as error_type,
    report.resumes_turn_id as resumes_turn_id,
    report.persist_failed as persist_failed,
    report.passes as reported_passes,
    report.tool_calls as reported_tool_calls
from own_turns

union all by name

select * from framework_turns
