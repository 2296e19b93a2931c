-- One row: when the next of the turns that were running at $at goes stale, if nothing arrives.
select min(last_seen_at) + $running_for as stale_at
from turns
where last_seen_at > $at::timestamp - $running_for and outcome in ('running', 'unknown')
