-- One row per key, side, agent, part and tool.
with {copies},

parts as (
    select
        key, side, service, agent, part, name,
        sum(weight * columns('^(passes|tokens|cached_tokens|new_tokens|new_passes)$')) as '\0'
    from ({part_totals})
    join (select distinct key, side, stratum, weight from sampled_turns) using (stratum)
    group by all
),

-- Results that come back together are one addition to the prompt.
calls as (
    select key, side, service, agent, tool as name, weighted_avg(calls, weight) as calls_at_once
    from (select turn_id, pass_index, service, agent, tool, count(*) as calls from copied_tool_calls group by all)
    join sampled_turns using (turn_id)
    group by all
)

select parts.*, coalesce(calls_at_once, 1) as calls_at_once
from parts
left join calls
    on (calls.key, calls.side, calls.service, calls.agent, calls.name)
        is not distinct from (parts.key, parts.side, parts.service, parts.agent, parts.name)
        and part = 'tool_result'
order by all
