-- One row per muted incident.
select
    incident_id, group_id, title, service, environment, agent, excess_cost_usd, unpriced_turns,
    muted_by, muted_until, mute_reason
from picked_muted_incidents
order by rank
