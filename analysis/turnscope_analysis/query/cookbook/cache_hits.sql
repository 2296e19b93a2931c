-- How much of each agent's input comes from the cache?
select
    service,
    agent,
    model,
    sum(input_tokens) as input_tokens,
    sum(cached_input_tokens) / nullif(sum(passes.input_tokens), 0) as cached_share
from passes
group by service, agent, model
order by input_tokens desc nulls last
