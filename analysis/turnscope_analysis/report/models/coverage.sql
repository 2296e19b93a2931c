-- One row per agent that could not be fully judged on its last day in the period.
select service, environment, agent, day, status, note
from (
    from incident_coverage as coverage
    where day between $since::date and ($until - interval 1 microsecond)::date
        and exists (
            from picked_turns as turn
            where (turn.service, turn.environment, turn.agent)
                is not distinct from (coverage.service, coverage.environment, coverage.agent)
        )
    qualify day = max(day) over (partition by service, environment, agent)
)
where note is not null
order by turn_count desc, service, agent
