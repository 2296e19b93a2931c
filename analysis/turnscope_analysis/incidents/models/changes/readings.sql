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
    -- Factors of cost. Each varies far less than cost does, so it shows a change sooner.
    union all select scope, hour, 'passes', priced_turns, priced_passes, priced_turns from hours
    union all select scope, hour, 'output', priced_turns, priced_output_tokens, priced_passes from hours
    union all select scope, hour, 'cache', priced_turns,
        priced_input_tokens - 0.9 * priced_cached_input_tokens, priced_input_tokens
    from hours
    -- Tokens are weighed as price lists roughly do, so that their mix moves this little.
    union all select scope, hour, 'price', priced_turns, priced_cost_usd,
        priced_input_tokens - 0.9 * priced_cached_input_tokens + 5 * priced_output_tokens
    from hours
    where fully_priced_turns >= model_turns
)

select
    hash(scope, metric) as series,
    scope,
    metric,
    hour,
    turns,
    amount,
    base,
    metric in ('failure', 'tool_failure', 'block', 'regeneration', 'degraded') as is_share,
    case
        when is_share then amount / base
        -- The geometric mean, so that one hung turn is not a slowdown.
        when metric = 'duration' then log_duration / base
        when metric = 'terminal' then ln(base / greatest(amount, 0.5))
        else ln(amount / base)
    end as observed,
    -- A session's turns are alike, so each after its first counts for a tenth. And hours differ by
    -- more than sampling explains, so no hour counts for more than 100 turns.
    1 / (1 / (turns * (0.1 + 0.9 * session_count / turn_count)) + 1 / 100) as weight,
    case metric
        when 'duration' then ln($duration_ratio)
        when 'terminal' then ln($terminal_ratio)
        when 'history' then ln($history_ratio)
        else if(is_share, $burst_share, ln($cost_ratio))
    end as threshold
from ratios
join hours using (scope, hour)
where base > 0 and (amount > 0 or is_share or metric in ('duration', 'terminal'))
