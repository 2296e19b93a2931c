-- One row per scope, unit and hour, empty hours too: how many came, and how many usually do.
-- Sessions come more evenly than turns, so they show a surge sooner. Turns show one busy session.
with days as (
    -- Three days past each active one show a weekend or a silence, and skip gaps of years.
    select distinct scope, unnest(range(day, day + interval 4 day, interval 1 day)) as day
    from (select distinct scope, date_trunc('day', hour) as day from hours)
),

scopes as (
    select *, unnest(if(has_sessions, ['turns', 'sessions'], ['turns'])) as unit from calendars
),

counts as (
    select
        scope,
        unit,
        has_sessions,
        scopes.service,
        scopes.environment,
        hour,
        (24 * (isodow(hour) + 6) + hour(hour) + 0.5 + hours_ahead) % 168 as hour_of_week,
        hour_of_week between unsure_hours and 120 - unsure_hours as is_workday,
        hour_of_week between 120 + unsure_hours and 168 - unsure_hours as is_weekend,
        coalesce(if(unit = 'turns', turn_count, session_count), 0) as arrived,
        session_count,
        avg(arrived) over (in_order rows between 2 preceding and 2 following) as smoothed,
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
    -- The first hour is only partly there. The coming one may hold a job that starts early.
    where hour > first_hour and hour < (select horizon from clock) + interval 1 hour
    window in_order as (partition by scope, unit order by hour)
),

history as materialized (
    select
        *,
        avg(is_working::int) filter (is_workday) over fortnight as working_share,
        median(arrived) filter (is_working) over fortnight as workday_sharp,
        median(smoothed) filter (is_working) over fortnight as workday_median,
        avg(smoothed) filter (is_working) over fortnight as workday_mean,
        median(arrived) filter (not is_workday) over fortnight as other_sharp,
        median(smoothed) filter (not is_workday) over fortnight as other_median,
        avg(smoothed) filter (not is_workday) over fortnight as other_mean,
        median(arrived) over month as weekday_sharp,
        median(smoothed) over month as weekday_median,
        avg(smoothed) over month as weekday_mean
    from counts
    window
        fortnight as (
            partition by scope, unit, hour(hour) order by hour
            range between interval 14 day preceding and interval 1 day preceding
        ),
        month as (
            partition by scope, unit, hour(hour), isodow(hour) order by hour
            range between interval 28 day preceding and interval 1 day preceding
        )
),

typical as materialized (
    select
        *,
        typical_count(workday_sharp, workday_median, workday_mean) as on_workdays,
        typical_count(other_sharp, other_median, other_mean) as on_other_days,
        typical_count(weekday_sharp, weekday_median, weekday_mean) as on_same_weekdays,
        usual_count(is_workday, is_weekend, on_workdays, on_other_days, on_same_weekdays) as usual,
        greatest(job_count(workday_sharp, workday_median), job_count(other_sharp, other_median))
            as daily_job,
        job_count(weekday_sharp, weekday_median) as weekly_job
    from history
),

clustered as (
    select
        *,
        -- Turns come in sessions, so their count varies more than a Poisson's does.
        greatest(
            2 * sum(arrived) over so_far / sum(session_count) over so_far - 1,
            if(unit = 'turns', 1.5, 1.1)
        ) as clustering,
        -- A job may run an hour early or late.
        max(daily_job) over nearby as near_daily_job,
        max(weekly_job) over nearby as near_weekly_job,
        if(near_daily_job is null, null, min(usual) over lately) as without_job
    from typical
    window
        so_far as (
            partition by scope, unit order by hour
            range between interval 8 day preceding and interval 1 hour preceding
        ),
        nearby as (partition by scope, unit order by hour rows between 1 preceding and 1 following),
        lately as (partition by scope, unit order by hour rows 3 preceding)
)

select
    scope,
    unit,
    has_sessions,
    service,
    environment,
    hour,
    is_workday,
    is_weekend,
    least(epoch((select horizon from clock) - hour) / 3600, 1) as elapsed,
    arrived,
    usual,
    clustering,
    -- How many times noisier than `count_inflation` supposes the past week was.
    greatest(
        avg(least((arrived - usual) ** 2 / (usual + 1) / count_inflation(usual, clustering, 1), 16))
            over past_week,
        1
    ) as noise,
    on_workdays,
    on_other_days,
    on_same_weekdays,
    near_daily_job,
    near_weekly_job,
    without_job,
    working_share
from clustered
where usual is not null and hour < (select horizon from clock)
window past_week as (
    partition by scope, unit order by hour
    range between interval 8 day preceding and interval 1 day preceding
)
