-- One row per period with turns. Means and rates are over finished turns.
select
    time_bucket($step, started_at) as period,
    {turn_measures},
    avg(first_input_tokens) as first_input_tokens,
    quantile_cont(duration_ms, 0.5) as median_ms,
    quantile_cont(duration_ms, 0.95) as p95_ms
from picked_turns
group by period
order by period
