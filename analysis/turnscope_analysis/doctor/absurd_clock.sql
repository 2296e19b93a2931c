-- Turns whose clock is far off. They lie outside any period, so the whole store is examined.
with believed as ({believed_extent: turns})

select
    service,
    count(*) as count,
    'turn ' || arg_min(turn_id, started_at) as example,
    concat_ws(' to ', min(started_at)::date, nullif(max(started_at)::date, min(started_at)::date))
        as detail
from turns
where not {is_possible_time} or started_at < (select first_at from believed)
group by all
