-- One row per pair of tools where a pass for the second nearly always follows a pass for the first.
-- Merging them would save that second pass.
with steps as (
    select
        pass.service,
        pass.agent,
        only_call.tool,
        lead(only_call.tool) over in_turn as next_tool,
        lead(pass.cost_usd) over in_turn as next_cost_usd
    from picked_passes as pass
    left join (
        select turn_id, pass_index, any_value(tool) as tool
        from picked_tool_calls
        group by turn_id, pass_index
        having count(*) = 1 and bool_and(status = 'ok')
    ) as only_call using (turn_id, pass_index)
    where turn_id in (select turn_id from picked_turns where not is_runaway and not is_open)
    window in_turn as (partition by turn_id, pass.agent order by pass_index)
),

pairs as (
    select
        service,
        agent,
        tool,
        next_tool,
        count(*) as times,
        sum(count(*)) over (partition by service, agent, tool) as out_of,
        sum(next_cost_usd) as cost_usd
    from steps
    where tool is not null
    group by service, agent, tool, next_tool
)

from pairs
where next_tool <> tool
    and times >= $fewest
    and times >= 0.95 * out_of
    and not list_has_any([tool, next_tool], $control_tools::varchar[])
order by cost_usd desc nulls last, times desc, tool
