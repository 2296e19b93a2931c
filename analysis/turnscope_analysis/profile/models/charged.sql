-- One row per service, agent, part and name: every charge of the picked turns, once.
-- The part `input` is the passes' input, which prompt parts then split.
with summed as (
    select
        service,
        agent,
        case
            when purpose in ('pass', 'attempt') then 'input'
            when purpose = 'agent' then 'unknown'  -- a total, with no request to measure
            when purpose = 'check' then 'checks'
            when tool is not null then 'inside_tools'
            else 'callbacks'
        end as part,
        case part when 'inside_tools' then tool when 'callbacks' then purpose end as name,
        part in ('input', 'unknown') as is_split,
        sum(input_tokens) as input,
        sum(cached_input_tokens) as cached,
        sum(output_tokens) as output,
        sum(least(coalesce(thinking_tokens, 0), coalesce(output_tokens, 0))) as thinking,
        sum(uncached_input_cost_usd + cached_input_cost_usd + cache_write_cost_usd) as input_usd,
        sum(output_cost_usd) as output_usd,
        sum(output_cost_usd * least(coalesce(thinking_tokens / nullif(output_tokens, 0), 0), 1))
            as thinking_usd,
        sum(fee_usd) as fee_usd,
        sum(cost_usd) as usd
    from picked_charges
    semi join picked_turns using (turn_id)
    group by all
)

from (
    select service, agent, part, name, usd as cost_usd, input + coalesce(output, 0) as tokens, cached
    from summed where not is_split
    union all
    select service, agent, part, null, input_usd, input, cached from summed where is_split
    union all
    select service, agent, 'output', null, output_usd - thinking_usd, output - thinking, null
    from summed where is_split
    union all
    select service, agent, 'thinking', null, thinking_usd, thinking, null from summed where is_split
    union all
    select service, agent, 'fees', null, fee_usd, null, null from summed where is_split
)
where cost_usd > 0 or tokens > 0
