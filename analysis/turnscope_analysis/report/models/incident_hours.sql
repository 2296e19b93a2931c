-- One row per incident that touches the period: its hourly metric, and its dollars in the period.
select
    incident_id,
    if(
        any_value(incident.excess_cost_usd) is null,
        null,
        coalesce(sum(series.excess_cost_usd) filter (where hour >= $since and hour < $until), 0)
    ) as excess_cost_usd,
    coalesce(
        list(
            {'hour': hour, 'value': series.value, 'baseline': series.baseline, 'is_during': is_during}
            order by hour
        ) filter (where series.value is not null),
        []
    ) as hours
from picked_incidents as incident
left join incident_series as series using (incident_id)
group by incident_id
