-- One row per incident that has this id or the same cause: the one asked for comes first.
from incidents
where group_id = (select group_id from incidents where incident_id = $id)
order by incident_id <> $id, rank
