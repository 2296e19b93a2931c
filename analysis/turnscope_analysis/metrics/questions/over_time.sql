-- One row per period with turns. Means and rates are over finished turns.
select
    time_bucket($step, started_at) as period,
    count(*) as turns,
    avg(pass_count) filter (where not is_open) as passes_per_turn,
    sum(terminal_passes) filter (where not is_open)
    / nullif(sum(pass_count) filter (where not is_open), 0) as terminal_rate,
    avg(history_growth) filter (where not is_open) as history_growth,
    avg(first_input_tokens) as first_input_tokens,
    sum(cost_usd) as cost_usd,
    avg(cost_usd) filter (where not is_open and unpriced_passes = 0) as cost_per_turn_usd,
    quantile_cont(duration_ms, 0.5) as median_ms,
    quantile_cont(duration_ms, 0.95) as p95_ms
from picked_turns
group by period
order by period
