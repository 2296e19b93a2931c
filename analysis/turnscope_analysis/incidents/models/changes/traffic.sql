-- One row per scope and hour, empty hours too: the turns that came and the turns that usually do.
with days as (
    -- Three days past each active one show a weekend or a silence, and skip gaps of years.
    select distinct scope, unnest(range(day, day + interval 4 day, interval 1 day)) as day
    from (select distinct scope, date_trunc('day', hour) as day from hours)
),

scopes as (
    select scope, service, environment, min(hour) as first_hour
    from hours
    group by all
    having sum(turn_count) >= $min_baseline_turns
),

counts as (
    select
        scope,
        scopes.service,
        scopes.environment,
        hour,
        first_hour,
        coalesce(turn_count, 0) as turns,
        avg(coalesce(turn_count, 0)) over (
            partition by scope order by hour rows between 2 preceding and 2 following
        ) as smoothed
    from (select scope, unnest(range(day, day + interval 1 day, interval 1 hour)) as hour from days)
    join scopes using (scope)
    left join hours using (scope, hour)
    where hour between first_hour and (select horizon from clock)
),

history as (
    select
        *,
        list([turns, smoothed]) over (
            partition by scope, hour(hour), isodow(hour) > 5 order by hour
            range between interval 14 day preceding and interval 1 day preceding
        ) as like_days,
        list([turns, smoothed]) over (
            partition by scope, hour(hour), isodow(hour) order by hour
            range between interval 28 day preceding and interval 1 day preceding
        ) as same_weekdays,
        max(turns) over any_day as most,
        max(smoothed) over any_day as most_smoothed
    from counts
    window any_day as (
        partition by scope, hour(hour) order by hour
        range between interval 7 day preceding and interval 1 day preceding
    )
),

expected as (
    select
        *,
        typical_count(like_days) as on_like_days,
        typical_count(same_weekdays) as on_same_weekdays,
        coalesce((on_like_days + on_same_weekdays) / 2, on_like_days, most_smoothed) as usual,
        -- In the first week nothing says how the days of the week differ, so the busiest one stands.
        if(
            on_same_weekdays is null,
            typical_count([[most, most_smoothed]]),
            greatest(on_like_days, on_same_weekdays)
        ) as high,
        if(on_same_weekdays is null and len(like_days) < 2, 0, least(on_like_days, on_same_weekdays))
            as low
    from history
),

noise as (
    select
        *,
        -- Turns come in sessions, so counts vary more than a Poisson's do.
        greatest(
            avg(least((turns - usual) ** 2, 25 * usual + usual ** 2 / 4)) over past_week
                / nullif(avg(usual) over past_week, 0),
            2
        ) as dispersion
    from expected
    where usual is not null
    window past_week as (
        partition by scope order by hour
        range between interval 8 day preceding and interval 1 day preceding
    )
)

select
    scope,
    service,
    environment,
    hour,
    turns,
    usual,
    coalesce(low, 0) as low,
    dispersion,
    dispersion + 0.02 * high as inflation,
    least(
        (2 * turns * ln($cost_ratio) - (high + 0.25) * ($cost_ratio ** 2 - 1)) / inflation,
        tail_limit((turns - high) ** 2 / ((high + 1) * inflation))
    ) as evidence
from noise
where hour >= first_hour + interval 3 day
