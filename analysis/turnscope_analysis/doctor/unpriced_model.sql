-- Requests with usage and no price.
select
    service,
    coalesce(model, 'An unnamed model') as detail,
    count(*) as count,
    'turn ' || arg_max(turn_id, started_at) as example
from charges
where
    started_at >= $since and started_at < $until and cost_usd is null
    and coalesce(input_tokens, output_tokens) is not null
group by all
