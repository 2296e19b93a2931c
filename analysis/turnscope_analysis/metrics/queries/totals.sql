-- One row: the headline figures. Means and rates are over finished turns.
select
    {turn_measures},
    sum(wasted_cost_usd) as wasted_cost_usd,
    count(*) filter (where is_runaway and not is_priced) as unpriced_runaways,
    sum(cached_input_tokens) / nullif(sum(input_tokens), 0) as cached_share,
    count(*) filter (where agent is null or pass_count is null or is_incomplete) as doubtful_turns,
    sum(unpriced_passes) as unpriced_passes,
    sum(unpriced_charges) as unpriced_charges,
    sum(partly_priced_passes) as partly_priced_passes
from picked_turns
