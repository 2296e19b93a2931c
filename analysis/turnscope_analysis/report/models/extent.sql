-- One row: where the chosen turns lie around the period. Those with a wrong clock have no say.
with believed as ({believed_extent: picked_turns})

select
    min(started_at) as first_at,
    max(started_at) filter (where started_at < $since) as last_before,
    min(started_at) filter (where started_at >= $until) as first_after
from picked_turns
join believed on started_at between believed.first_at and believed.last_at
