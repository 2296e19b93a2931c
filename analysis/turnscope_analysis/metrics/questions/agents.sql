-- One row per agent that turns began with. Means and rates are over finished turns.
select
    service,
    agent,
    count(*) as turns,
    count(*) filter (where is_runaway) as runaway_turns,
    avg(pass_count) filter (where not is_open) as passes_per_turn,
    sum(terminal_passes) filter (where not is_open)
    / nullif(sum(pass_count) filter (where not is_open), 0) as terminal_rate,
    avg(history_growth) filter (where not is_open) as history_growth,
    quantile_cont(duration_ms, 0.95) as p95_ms,
    avg(cost_usd) filter (where not is_open and unpriced_passes = 0) as cost_per_turn_usd,
    sum(cost_usd) as cost_usd
from picked_turns
group by all
order by cost_usd desc nulls last, turns desc, service, agent
limit 100
