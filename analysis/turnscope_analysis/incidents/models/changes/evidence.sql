-- One row per candidate and hour of the week after it: how much that hour speaks for a change.
with followed as (
    select
        readings.*,
        candidate,
        candidates.hour as candidate_hour,
        known_at,
        variance,
        -- A level from few turns may be too low by chance, so it is given a margin.
        if(is_share, 0.25, 0.5) * sqrt(variance / usual_weight) + greatest(
            usual,
            list_max(list_transform(
                -- A job that starts late runs into the next hour.
                slots_of(readings.hour) || slots_of(readings.hour - interval 1 hour)
                    || slots_of(readings.hour + interval 1 hour),
                lambda slot: habits[slot]
            ))
        ) as expected
    from candidates
    join baselines using (candidate)
    join readings using (series)
    where readings.hour >= candidates.hour and readings.hour < candidates.hour + interval 7 day
),

surges as (
    select scope, hour
    from (
        select
            *,
            lag(evidence) over (partition by scope order by hour) as previous,
            sum(evidence) over (partition by scope order by hour) as total
        from traffic
    )
    qualify evidence > 0 and coalesce(previous, 0) <= 0
        and max(total) over (partition by scope order by hour rows between current row and 167 following)
            - (total - evidence) >= $evidence
)

select
    candidate,
    scope,
    metric,
    candidate_hour,
    known_at,
    hour,
    least(
        evidence_of(is_share, observed, expected, weight, variance, threshold),
        if(is_share, null, tail_limit((observed - expected) ** 2 * weight / variance))
    ) as evidence
from followed
union all
select hash(scope, surges.hour), scope, 'traffic', surges.hour, surges.hour, traffic.hour, evidence
from surges
join traffic using (scope)
where traffic.hour >= surges.hour and traffic.hour < surges.hour + interval 7 day
