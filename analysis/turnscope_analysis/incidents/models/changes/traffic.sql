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
        is_working_time(hour) as is_workday,
        coalesce(turn_count, 0) as turns,
        session_count,
        avg(turns) over (in_order rows between 2 preceding and 2 following) as smoothed,
        -- A day or more without turns is not what a working day is like, or the end of an outage
        -- would be a surge.
        is_workday and coalesce(
            min(hours.hour) over (in_order rows between current row and 24 following)
                - max(hours.hour) over (in_order rows between 24 preceding and current row)
                <= interval 24 hour,
            false
        ) as is_working
    from (select scope, unnest(range(day, day + interval 1 day, interval 1 hour)) as hour from days)
    join scopes using (scope)
    left join hours using (scope, hour)
    -- The first hour is only partly there.
    where hour > first_hour and hour < (select horizon from clock)
    window in_order as (partition by scope order by hour)
),

history as materialized (
    select
        *,
        avg(is_working::int) filter (is_workday) over fortnight as working_share,
        median(turns) filter (is_working) over fortnight as workday_sharp,
        median(smoothed) filter (is_working) over fortnight as workday_median,
        avg(smoothed) filter (is_working) over fortnight as workday_mean,
        median(turns) filter (not is_workday) over fortnight as other_sharp,
        median(smoothed) filter (not is_workday) over fortnight as other_median,
        avg(smoothed) filter (not is_workday) over fortnight as other_mean,
        median(turns) over month as weekday_sharp,
        median(smoothed) over month as weekday_median,
        avg(smoothed) over month as weekday_mean,
        if(is_workday, count(*) filter (is_working) over fortnight, 2 * count(*) over month)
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
        usual_turns(hour, on_workdays, on_other_days, on_same_weekdays) as usual,
        case
            when working_share < 0.5 then 0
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
    least(epoch((select horizon from clock) - hour) / 3600, 1) as elapsed,
    turns,
    usual,
    low,
    dispersion,
    on_workdays,
    on_other_days,
    on_same_weekdays,
    past_days
from noise
where usual is not null
