-- One row per agent, one per model and one for all: cost by token type, judges included.
with pairs as (
    -- Grouping sets straight over the charges would sum each three times.
    select
        agent,
        model,
        count(*) as requests,
        count(*) - count(cost_usd) as unpriced_requests,
        sum(input_tokens) as input_tokens,
        sum(output_tokens) as output_tokens,
        sum(uncached_input_cost_usd) as uncached_input_cost_usd,
        sum(cached_input_cost_usd) as cached_input_cost_usd,
        sum(cache_write_cost_usd) as cache_write_cost_usd,
        sum(output_cost_usd) as output_cost_usd,
        sum(fee_usd) as fee_usd,
        sum(cost_usd) as cost_usd
    from picked_charges
    group by agent, model
)

select
    case when grouping(agent) = 0 then 'agent' when grouping(model) = 0 then 'model' else 'all' end
        as dimension,
    coalesce(agent, model) as name,
    sum(columns('.*_(requests|tokens|usd)|requests')) as '\0'
from pairs
group by grouping sets ((agent), (model), ())
having count(*) > 0
order by dimension, sum(cost_usd) desc nulls last, name
