-- Turns that have been open for too long to be running. One that was too large to store whole
-- lacks its root for another reason.
select service, count(*) as count, 'turn ' || arg_max(turn_id, started_at) as example
from turns
where
    started_at >= $since and started_at < $until and duration_ms is null and outcome <> 'running'
    and is_incomplete is not true
group by all
