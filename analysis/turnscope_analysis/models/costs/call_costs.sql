-- One row per pass or check that has a charge.
select
    turn,
    span_id,
    sum_usd(cost_usd) as cost_usd,
    count(cost_usd) > 0 and bool_or(is_partly_priced or cost_usd is null) as is_partly_priced
from derived_charges
where not is_outside_passes(purpose)
group by all
