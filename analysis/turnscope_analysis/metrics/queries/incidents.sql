-- One row per incident, with its hourly metric and the totals of the list.
with sparklines as (
    select incident_id, list({'hour': hour, 'value': value, 'is_during': is_during} order by hour) as series
    from incident_series
    group by incident_id
)

select
    incident.* exclude (evidence_sql),
    series,
    sum(excess_cost_usd) over () as total_excess_cost_usd
from picked_incidents as incident
left join sparklines using (incident_id)
order by rank
