-- One row per verdict of a guard.
select unpriced_checks.*, cost_usd
from unpriced_checks
left join call_costs on call = hash(turn, span_id)
