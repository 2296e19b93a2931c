-- Turns with no release.
select service, count(*) as count, 'turn ' || arg_max(turn_id, started_at) as example
from turns
where started_at >= $since and started_at < $until and release is null
group by all
