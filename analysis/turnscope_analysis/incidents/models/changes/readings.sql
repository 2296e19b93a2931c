-- One row per scope, metric and hour that has something to measure. Higher is worse.
with ratios as (
    select scope, hour, 'cost' as metric, priced_turns as turns,
        priced_cost_usd as amount, priced_turns as base
    from hours
    union all select scope, hour, 'duration', timed_turns, duration_ms, timed_turns from hours
    union all select scope, hour, 'terminal', judged_turns, terminal_passes, judged_passes from hours
    union all select scope, hour, 'history', sized_turns, first_input_tokens, sized_turns from hours
    union all select scope, hour, 'failure', settled_turns, failed_turns, settled_turns from hours
    union all select scope, hour, 'tool_failure', tool_turns, failed_tool_turns, tool_turns from hours
    union all select scope, hour, 'block', settled_turns, blocked_turns, settled_turns from hours
    union all select scope, hour, 'regeneration', model_turns, regenerated_turns, model_turns from hours
    union all select scope, hour, 'degraded', branched_turns, degraded_turns, branched_turns from hours
)

select
    hash(scope, metric) as series,
    scope,
    metric,
    hour,
    turns,
    amount,
    base,
    metric not in ('cost', 'duration', 'terminal', 'history') as is_share,
    case metric
        when 'cost' then ln(amount / base)
        -- The geometric mean, so that one hung turn is not a slowdown.
        when 'duration' then log_duration / base
        when 'terminal' then ln(base / greatest(amount, 0.5))
        when 'history' then ln(amount / base)
        else amount / base
    end as observed,
    -- A session's turns are alike, so each after its first counts for a tenth. And hours differ by
    -- more than sampling explains, so no hour counts for more than 100 turns.
    1 / (1 / (turns * (0.1 + 0.9 * session_count / turn_count)) + 1 / 100) as weight,
    case metric
        when 'cost' then ln($cost_ratio)
        when 'duration' then ln($duration_ratio)
        when 'terminal' then ln($terminal_ratio)
        when 'history' then ln($history_ratio)
        else $burst_share
    end as threshold
from ratios
join hours using (scope, hour)
where base > 0 and (amount > 0 or metric not in ('cost', 'history'))
