-- One row: the picked turns in all, and what their cost lacks.
select
    count(*) as turns,
    sum(cost_usd) as cost_usd,
    min(started_at) as first_at,
    max(last_seen_at) as last_seen_at,
    coalesce(sum(pass_count) / nullif(approx_count_distinct(session), 0), 0) as passes_per_session,
    coalesce(sum(unpriced_passes), 0) as unpriced_passes,
    coalesce(sum(unpriced_charges), 0) as unpriced_charges,
    coalesce(sum(partly_priced_passes), 0) as partly_priced_passes,
    count(*) filter (where is_incomplete) as incomplete_turns
from picked_turns
