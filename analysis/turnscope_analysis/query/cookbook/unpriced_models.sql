-- Which passes are missing from the cost, and why?
select
    service,
    model,
    if(input_tokens is null and output_tokens is null, 'no usage', 'no price') as reason,
    count(*) as passes
from passes
where cost_usd is null
group by all
order by passes desc, model
