-- Turns that have been open for too long to be running.
select service, count(*) as count, 'turn ' || arg_max(turn_id, started_at) as example
from turns
where started_at >= $since and started_at < $until and duration_ms is null and outcome <> 'running'
group by all
