-- Calls that did not return, and reported no input.
select service, count(*) as count, 'turn ' || arg_max(turn_id, started_at) as example
from passes
where started_at >= $since and started_at < $until and status is distinct from 'ok' and input_tokens is null
group by all
