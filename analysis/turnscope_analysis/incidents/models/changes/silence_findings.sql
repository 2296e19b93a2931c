-- One row per silence, with the last turn before it as its example.
select
    silences.*,
    'silence' as kind,
    'traffic' as metric,
    0 as value,
    0 as turn_count,
    started_at as first_hour,
    -- The hour in which turns came back is no part of it.
    date_trunc('hour', ended_at) - to_hours(if(resumed_at is null, 0, 1)) as last_hour,
    [turn_id] as example_turn_ids
from silences
join (
    select service, environment, started_at as last_at, max(turn_id) as turn_id
    from turns
    where started_at in (select last_at from silences)
        and {started_near: select last_at from silences}
    group by all
) as last_turns
    on last_turns.last_at = silences.last_at
        and last_turns.service is not distinct from silences.service
        and last_turns.environment is not distinct from silences.environment
