-- Which tools do agents loop on, and what does that waste?
select
    service,
    loop_tool,
    loop_kind,
    count(*) as turns,
    max(loop_count) as most_repeats,
    sum(wasted_cost_usd) as wasted_cost_usd,
    arg_max(turn_id, loop_count) as worst_turn_id
from turns
where is_runaway
group by service, loop_tool, loop_kind
order by wasted_cost_usd desc nulls last
