-- One row per figure: the period's own, and its median over the periods that it is compared with.
-- Means and rates are over finished turns, as on the dashboard.
with by_period as (
    select
        period,
        count(turn_id)::double as turns,
        -- A period with no turns is known to have cost nothing.
        if(count(turn_id) = 0, 0, sum(cost_usd)) as cost_usd,
        avg(turn.cost_usd) filter (where not is_open and unpriced_passes = 0) as cost_per_turn_usd,
        avg(pass_count) filter (where not is_open) as passes_per_turn,
        sum(terminal_passes) filter (where not is_open)
        / nullif(sum(pass_count) filter (where not is_open), 0) as terminal_rate,
        avg(history_growth) filter (where not is_open) as history_growth,
        sum(cached_input_tokens) / nullif(sum(input_tokens), 0) as cached_share,
        quantile_cont(duration_ms, 0.95) as p95_duration_ms,
        avg((outcome in ('failed', 'budget_exceeded'))::int) filter (where not is_open)
            as failed_share,
        count(*) filter (where is_runaway)::double as runaway_turns,
        count(turn_id) filter (
            where is_open or turn.cost_usd is null or unpriced_passes > 0
        )::double as uncosted_turns,
        coalesce(sum(unpriced_passes), 0)::double as unpriced_passes,
        coalesce(sum(partly_priced_passes), 0)::double as partly_priced_passes
    from (select distinct period from buckets) as periods
    left join bucketed_turns as turn using (period)
    group by period
)

select
    figure,
    any_value(value) filter (where period = 0) as value,
    median(value) filter (where period > 0) as usual
from by_period
unpivot include nulls (value for figure in (columns(* exclude period)))
group by figure
