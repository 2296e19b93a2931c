-- Turns whose connector hashed their messages with a key of its own process.
select service, count(*) as count, 'turn ' || arg_max(turn_id, started_at) as example
from spans
where started_at >= $since and started_at < $until and role = 'turn' and not has_fleet_secret
group by all
