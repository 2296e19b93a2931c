-- Which models take the money, and for which kind of token?
select
    model,
    sum(cost_usd) as cost_usd,
    sum(uncached_input_cost_usd + cache_write_cost_usd) as input_usd,
    sum(cached_input_cost_usd) as cached_input_usd,
    sum(output_cost_usd) as output_usd,
    sum(fee_usd) as fee_usd
from charges
group by model
order by cost_usd desc nulls last
