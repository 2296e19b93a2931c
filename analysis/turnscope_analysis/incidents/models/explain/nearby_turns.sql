-- One row per incident and turn in its watched hours, with the turn's part in the metric.
select
    incident_id,
    metric,
    hour,
    is_near_onset,
    turn_id,
    started_at,
    session_id,
    user_id,
    labels,
    release,
    model,
    instruction_fingerprint,
    tools_fingerprint,
    error_type,
    first_input_tokens,
    first_history_length,
    case
        when metric = 'loop' then 1
        when is_open or is_runaway then null
        when metric = 'cost' then if(is_priced, cost_usd, null)
        when metric = 'duration' then duration_ms
        when metric = 'terminal' then pass_count - terminal_passes
        when metric = 'history' then first_input_tokens
        when metric = 'failure' then (outcome in ('failed', 'budget_exceeded'))::int
        when metric = 'tool_failure' then (failed_tool_calls > 0)::int
        when metric = 'block' then (blocked_checks > 0)::int
        when metric = 'regeneration' then (regenerations > 0)::int
        when metric = 'degraded' then is_degraded::int
    end::double as amount
from turns
join watched_hours
    on scope = scope_of(service, environment, agent) and hour = date_trunc('hour', started_at)
where {started_near: select hour from watched_hours}
