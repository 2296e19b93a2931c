-- One row per turn.
with charge_totals as (
    select
        trace_id,
        turn_id,
        exact_sum(cost_usd) as cost_usd,
        exact_sum(uncached_input_cost_usd + cached_input_cost_usd + cache_write_cost_usd)
            as input_cost_usd,
        exact_sum(cached_input_cost_usd) as cached_input_cost_usd,
        exact_sum(output_cost_usd) as output_cost_usd
    from derived_charges
    group by all
),

pass_totals as (
    select
        trace_id,
        turn_id,
        exact_sum(if(is_repeat, cost_usd, null)) as wasted_cost_usd,
        count(*) - count(cost_usd) as unpriced_passes,
        count_if(is_partly_priced) as partly_priced_passes
    from derived_passes
    group by all
)

select
    turn.*,
    charge_totals.* exclude (trace_id, turn_id),
    wasted_cost_usd,
    coalesce(unpriced_passes, 0) as unpriced_passes,
    coalesce(partly_priced_passes, 0) as partly_priced_passes
from unpriced_turns as turn
left join charge_totals using (trace_id, turn_id)
left join pass_totals using (trace_id, turn_id)
