-- One row per change, with all that its sentences need.
with examples as (
    select incident_id, arg_max(turn_id, (amount, turn_id), 5) as example_turn_ids
    from sided_turns
    where side = 'after' and amount > 0
    group by incident_id
),

usual_traffic as (
    select incident_id, avg(usual_turns) as baseline, avg(turns) as value
    from comparisons
    join spike_hours using (incident_id)
    where cause = 'traffic' and usual_turns is not null
    group by incident_id
)

select
    incident_id,
    scope,
    case metric
        when 'cost' then 'cost_spike'
        when 'duration' then 'slow_' || coalesce(cause, 'turns')
        when 'terminal' then 'terminal_collapse'
        when 'history' then 'untrimmed_history'
        else metric || '_burst'
    end as kind,
    cause,
    subject,
    service,
    environment,
    agent,
    started_at,
    ended_at,
    not has_recovered and ended_at > $now - interval 1 day
        and last_hour >= (select max(hour) from readings
            where readings.scope = comparisons.scope and readings.metric = comparisons.metric)
        as is_ongoing,
    has_recovered,
    after.turns::bigint as turn_count,
    if(cause = 'traffic', 'traffic', metric) as metric,
    coalesce(usual_traffic.value, after.value) as value,
    coalesce(usual_traffic.baseline, before.value) as baseline,
    unnest(split),
    if(metric = 'cost', after.unpriced_turns::bigint, null) as unpriced_turns,
    example_turn_ids,
    first_hour,
    last_hour,
    before,
    after,
    slowdown,
    messages_before,
    messages_after,
    (
        select list([from_at, until_at] order by from_at)
        from skipped
        where skipped.incident_id = comparisons.incident_id
    ) as skipped
from comparisons
left join examples using (incident_id)
left join subjects using (incident_id)
left join usual_traffic using (incident_id)
left join histories using (incident_id)
where metric <> 'history' or histories.incident_id is not null
