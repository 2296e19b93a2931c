-- Requests with all their counts, of which some have no known rate.
select
    service,
    model || coalesce(' on the ' || nullif(service_tier, 'standard') || ' tier', '') as detail,
    count(*) as count,
    'turn ' || arg_max(turn_id, started_at) as example
from charges
where
    started_at >= $since and started_at < $until
    and is_partly_priced
    and input_tokens is not null
    and output_tokens is not null
group by all
