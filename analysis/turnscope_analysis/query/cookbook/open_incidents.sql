-- What is wrong right now, and what has it cost?
select
    severity, service, agent, title, excess_cost_usd, started_at, example_turn_id,
    incident_id, status, acknowledged_by
from incidents
where is_ongoing and status <> 'resolved'
order by rank
