-- One row: where the chosen turns lie around the period.
select
    min(started_at) as first_at,
    max(started_at) filter (where started_at < $since) as last_before,
    min(started_at) filter (where started_at >= $until) as first_after
from picked_turns
