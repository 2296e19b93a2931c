-- One row per change and turn, for the changes whose subject is worth looking for.
select
    incident_id,
    turn_id,
    sided_turns.started_at as turn_at,
    side,
    error_type,
    amount,
    coalesce(cause, metric) as question
from sided_turns
join comparisons using (incident_id)
where question in (
    'price', 'provider', 'tool', 'failure', 'tool_failure', 'block', 'regeneration', 'degraded'
)
