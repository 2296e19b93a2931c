-- One row per change in a scope's metric: the episodes that overlap, merged.
-- More traffic and dearer turns are one metric here, so that their dollars count once.
with marked as (
    select
        * replace (if(metric = 'traffic', 'cost', metric) as metric),
        metric = 'traffic' as is_traffic,
        false as is_indirect
    from episodes
    union all
    -- More passes or history drive cost, and show sooner than it does because they vary less.
    select * replace ('cost' as metric), false, true
    from episodes
    where metric in ('terminal', 'history')
),

numbered as (
    select *, count(*) filter (is_first) over (partition by scope, metric order by first_hour) as number
    from (
        select
            *,
            coalesce(
                first_hour > max(reach) over (
                    partition by scope, metric order by first_hour
                    rows between unbounded preceding and 1 preceding
                ),
                true
            ) as is_first
        from (
            -- A lull shorter than the episode before it, and than a day, does not end a change.
            select
                *,
                last_hour + to_hours(least(date_diff('hour', first_hour, last_hour) + 1, 24))
                    as reach
            from marked
        )
    )
),

merged as (
    select
        scope,
        metric,
        -- The episode that was known first names the incident, so later ones cannot rename it.
        arg_min(first_hour, (detected_hour, is_traffic, first_hour)) as named_hour,
        min(first_hour) as first_hour,
        max(last_hour) as last_hour,
        min(detected_hour) as detected_hour,
        arg_max(has_recovered, (last_hour, not has_recovered)) as has_recovered,
        bool_and(is_traffic) as is_only_traffic,
        bool_and(is_indirect) as is_only_indirect,
        min(first_hour) filter (is_traffic) as surge_first_hour,
        max(last_hour) filter (is_traffic) as surge_last_hour
    from numbered
    group by scope, metric, number
)

select
    incident_id_of([metric, service, environment, agent, named_hour::varchar]) as incident_id,
    service,
    environment,
    agent,
    merged.* exclude (named_hour),
    lag(last_hour) over (partition by scope, metric order by first_hour) as previous_last_hour
from merged
join (select distinct scope, service, environment, agent from hours) using (scope)
