-- One row per period and agent that turns began with. Agents after the 7 most expensive are one.
with costs as (
    select time_bucket($step, started_at, $shift::interval) as period, agent, sum(cost_usd) as cost_usd
    from picked_turns
    where cost_usd is not null
    group by all
),

places as (
    select agent, row_number() over (order by sum(cost_usd) desc, agent) as place
    from costs
    group by agent
)

select period, if(place <= 7, costs.agent, '(others)') as agent, sum(cost_usd) as cost_usd
from costs
join places on costs.agent is not distinct from places.agent
group by all
order by all
