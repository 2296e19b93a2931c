-- Turns with no service.
select service, count(*) as count, 'turn ' || arg_max(turn_id, started_at) as example
from turns
where started_at >= $since and started_at < $until and service is null
group by all
