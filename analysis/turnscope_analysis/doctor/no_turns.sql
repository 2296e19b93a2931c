-- A store with spans and no turn. One service with none is normal: it may be a gateway.
select
    cast(null as varchar) as service,
    count(*) as count,
    array_to_string(list_sort(list(distinct coalesce(scope_name, 'no scope')))[:5], ', ') as detail
from spans
where
    started_at >= $since and started_at < $until
    and not exists (from turns where last_seen_at >= $since and turns.started_at < $until)
having count(*) > 0
