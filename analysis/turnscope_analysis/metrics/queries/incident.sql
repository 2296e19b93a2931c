-- One row per incident, muted or not, that has this id or the same cause: the one asked for first.
select
    *,
    (
        select arg_min(later.incident_id, later.started_at)
        from stored_incidents as later
        where later.regression_of = incident.incident_id and later.incident_id <> later.regression_of
    ) as came_back_as
from stored_incidents as incident
where group_id = (select group_id from stored_incidents where incident_id = $id)
order by
    incident_id <> $id,
    service is distinct from (select service from stored_incidents where incident_id = $id),
    rank
