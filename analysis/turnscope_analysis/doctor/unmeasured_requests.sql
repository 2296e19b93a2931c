-- Requests outside passes that were answered, and reported no usage.
select
    service,
    coalesce(model, 'an unnamed model') as detail,
    count(*) as count,
    'turn ' || arg_max(turn_id, started_at) as example
from charges
where
    started_at >= $since and started_at < $until and cost_usd is null
    and input_tokens is null and output_tokens is null
group by all
