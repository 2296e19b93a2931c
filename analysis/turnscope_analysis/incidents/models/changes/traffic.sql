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
        -- From Monday 08:00 to Friday 15:00 UTC it is a working day nearly everywhere.
        24 * isodow(hour) + hour(hour) between 32 and 134 as is_workday,
        coalesce(turn_count, 0) as turns,
        session_count,
        avg(coalesce(turn_count, 0)) over (
            partition by scope order by hour rows between 2 preceding and 2 following
        ) as smoothed
    from (select scope, unnest(range(day, day + interval 1 day, interval 1 hour)) as hour from days)
    join scopes using (scope)
    left join hours using (scope, hour)
    -- The first hour is only partly there.
    where hour > first_hour and hour <= (select horizon from clock)
),

history as materialized (
    select
        *,
        median(turns) filter (is_workday) over fortnight as workday_sharp,
        median(smoothed) filter (is_workday) over fortnight as workday_median,
        avg(smoothed) filter (is_workday) over fortnight as workday_mean,
        median(turns) filter (not is_workday) over fortnight as other_sharp,
        median(smoothed) filter (not is_workday) over fortnight as other_median,
        avg(smoothed) filter (not is_workday) over fortnight as other_mean,
        median(turns) over month as weekday_sharp,
        median(smoothed) over month as weekday_median,
        avg(smoothed) over month as weekday_mean,
        if(is_workday, count(*) filter (is_workday) over fortnight, 2 * count(*) over month)
            as past_days
    from counts
    window
        fortnight as (
            partition by scope, hour(hour) order by hour
            range between interval 14 day preceding and interval 1 day preceding
        ),
        month as (
            partition by scope, hour(hour), isodow(hour) order by hour
            range between interval 28 day preceding and interval 1 day preceding
        )
),

typical as materialized (
    select
        *,
        typical_count(workday_sharp, workday_median, workday_mean) as on_workdays,
        typical_count(other_sharp, other_median, other_mean) as on_other_days,
        typical_count(weekday_sharp, weekday_median, weekday_mean) as on_same_weekdays
    from history
),

expected as (
    select
        *,
        case
            -- A weekday has few past occurrences, so it stands only where it clearly differs.
            when is_workday then sharp_or_smooth(on_same_weekdays, on_workdays)
            when on_same_weekdays is not null
                then sharp_or_smooth(on_same_weekdays, (on_same_weekdays + on_other_days) / 2)
            -- The first weekend is not judged until there is a working day to bound it.
            when on_workdays is not null then greatest(on_workdays, on_other_days)
        end as usual,
        greatest(usual, if(is_workday, on_workdays, on_other_days)) as high,
        case
            when is_workday then least(usual, on_workdays)
            when on_same_weekdays is not null then least(on_same_weekdays, on_other_days)
            else 0
        end as low
    from typical
),

noise as (
    select
        *,
        -- Turns come in sessions, so counts vary more than a Poisson's do.
        greatest(
            2 * sum(turns) over so_far / sum(session_count) over so_far - 1,
            avg(least((turns - usual) ** 2, 25 * usual + usual ** 2 / 4)) over past_week
                / nullif(avg(usual) over past_week, 0),
            1.5
        ) as dispersion
    from expected
    window
        so_far as (
            partition by scope order by hour
            range between interval 8 day preceding and interval 1 hour preceding
        ),
        past_week as (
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
    low,
    dispersion,
    -- What is usual is itself an estimate, and busy hours vary in proportion to their size.
    (dispersion + 0.05 * high) * (1 + 0.5 / coalesce(nullif(past_days, 0), 2)) as inflation,
    least(
        (2 * turns * ln($traffic_ratio) - (high + 0.25) * ($traffic_ratio ** 2 - 1)) / inflation,
        tail_limit((turns - high) ** 2 / ((high + 1) * inflation))
    ) as evidence
from noise
where usual is not null
