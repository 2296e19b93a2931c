-- One row per scope and hour with turns. Every change is found from these sums.
-- Open turns are unfinished and runaway turns have incidents of their own, so both count only as
-- traffic. A turn whose cost is partly unknown would read as a cheap one, so it has no say in cost.
with by_class as (
    -- Grouping by the two flags is much faster than filtering every sum by them.
    select
        service,
        environment,
        agent,
        date_trunc('hour', started_at) as hour,
        not (is_open or is_runaway) as is_settled,
        is_priced,
        count(*) as turns,
        count(session_id) as session_turns,
        session_bits(session_id) as sessions,
        min(started_at) as first_at,
        max(started_at) as last_at,
        count(nullif(pass_count, 0)) as model_turns,
        count(nullif(partly_priced_passes, 0)) as partly_priced_turns,
        sum(pass_count::double) as passes,
        max(pass_count) as most_passes,
        sum(terminal_passes::double) as terminal_passes,
        sum(if(terminal_rate is null, 0, pass_count)::double) as judged_passes,
        count(terminal_rate) as judged_turns,
        sum(input_tokens::double) as input_tokens,
        sum(cached_input_tokens::double) as cached_input_tokens,
        sum(output_tokens::double) as output_tokens,
        sum(input_cost_usd) as input_cost_usd,
        sum(cached_input_cost_usd) as cached_input_cost_usd,
        sum(output_cost_usd) as output_cost_usd,
        sum(cost_usd) as cost_usd,
        count(duration_ms) as timed_turns,
        sum(duration_ms) as duration_ms,
        sum(ln(greatest(duration_ms, 1))) as log_duration,
        sum(model_ms) as model_ms,
        sum(tool_ms) as tool_ms,
        sum(callback_ms) as callback_ms,
        count(first_input_tokens) as sized_turns,
        sum(first_input_tokens::double) as first_input_tokens,
        count(nullif(outcome in ('failed', 'budget_exceeded'), false)) as failed_turns,
        count(nullif(tool_call_count, 0)) as tool_turns,
        count(nullif(failed_tool_calls, 0)) as failed_tool_turns,
        count(nullif(blocked_checks, 0)) as blocked_turns,
        count(nullif(regenerations, 0)) as regenerated_turns,
        count(is_degraded) as branched_turns,
        count(nullif(is_degraded, false)) as degraded_turns
    from turns
    -- A sender whose clock is far ahead must not make every other look silent.
    where started_at <= $now + interval 1 day
    group by all
)

select
    scope_of(service, environment, agent) as scope,
    service,
    environment,
    agent,
    hour,
    sum(turns)::bigint as turn_count,
    -- A turn with no session is one by itself.
    (turn_count - sum(session_turns) + least(sessions_in(bit_or(sessions)), sum(session_turns)))
        ::bigint as session_count,
    min(first_at) as first_at,
    max(last_at) as last_at,
    coalesce(sum(turns) filter (is_settled), 0)::bigint as settled_turns,
    max(most_passes) filter (is_settled) as most_passes,
    coalesce(sum(columns(
        '^((model|judged|timed|sized|failed|tool|failed_tool|blocked|regenerated|branched|degraded)_turns|(terminal_|judged_)?passes|.*_ms|log_duration|first_input_tokens)$'
    )::double) filter (is_settled), 0) as '\0',
    coalesce(sum(columns(
        '^(turns|passes|(input|cached_input|output)_(tokens|cost_usd)|cost_usd)$'
    )::double) filter (is_settled and is_priced), 0) as 'priced_\0',
    coalesce(sum(turns - partly_priced_turns) filter (is_settled and is_priced), 0)::double
        as fully_priced_turns
from by_class
group by service, environment, agent, hour
