-- Calls that returned and reported no input.
select
    service,
    coalesce(model, 'an unnamed model') as detail,
    count(*) as count,
    'turn ' || arg_max(turn_id, started_at) as example
from passes
where started_at >= $since and started_at < $until and status = 'ok' and input_tokens is null
group by all
