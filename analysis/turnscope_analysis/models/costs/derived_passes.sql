-- One row per pass.
select unpriced_passes.*, cost_usd, coalesce(is_partly_priced, false) as is_partly_priced
from unpriced_passes
left join call_costs using (turn, span_id)
