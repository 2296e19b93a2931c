-- One row per spender and minute with spending. A spender is a whole service, where `agent` is NULL,
-- or one of its agents, whose burst a busier agent would hide.
select
    scope_of(service, environment, agent) as spender,
    service,
    environment,
    agent,
    minute,
    date_trunc('hour', minute) as hour,
    usd,
    sum(usd) over (
        partition by service, environment, agent order by minute
        range to_minutes($spend_minutes - 1) preceding
    ) / $spend_minutes as rate
from (
    select service, environment, agent, minute, sum(cost_usd) as usd
    from minute_sums
    where minute <= $now + interval 1 day
    group by grouping sets ((service, environment, minute), (service, environment, agent, minute))
    having grouping(agent) = 1 or agent is not null
)
