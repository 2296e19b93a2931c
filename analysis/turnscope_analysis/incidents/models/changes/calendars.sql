-- One row per scope with enough turns: how its own week lies in UTC, read from its daily rhythm.
-- A day is taken to be busiest at 14:00. With no clear rhythm, or one that fits either side of the
-- date line, only the hours count that are a working day or a weekend nearly everywhere.
with possible_hours as (
    select
        *,
        sum(turn_count) over in_order - turn_count < $min_baseline_turns
            and hour > lag(hour) over in_order + interval 32 day as follows_strays
    from hours
    -- No agent sent traces before 2020, unless the whole store has a made-up clock.
    where hour >= '2020-01-01' or (select max(hour) from hours) < '2020-01-01'
    window in_order as (partition by scope order by hour)
),

history as (
    -- A few turns from long before any baseline, as from a wrong clock, do not begin a history.
    -- If they did, the hours before its true beginning would count as hours with no traffic.
    from possible_hours
    qualify hour >= coalesce(max(hour) filter (follows_strays) over (partition by scope), hour)
),

waves as (
    -- The square root keeps a nightly job from moving the peak.
    select
        scope,
        service,
        environment,
        min(hour) as first_hour,
        sum(session_count) < 0.9 * sum(turn_count) as has_sessions,
        weighted_avg(cos(hour(hour) * pi() / 12), sqrt(turn_count)) as x,
        weighted_avg(sin(hour(hour) * pi() / 12), sqrt(turn_count)) as y,
        round(atan2(y, x) * 12 / pi() + 24) % 24 as busiest_hour,
        sqrt(x ** 2 + y ** 2) > 0.04 and busiest_hour between 3 and 22 as is_placed
    from history
    group by scope, service, environment
    having sum(turn_count) >= $min_baseline_turns
)

select
    scope,
    service,
    environment,
    first_hour,
    has_sessions,
    if(is_placed, 14 - busiest_hour, 0.5) as hours_ahead,
    if(is_placed, 2, 8.5) as unsure_hours
from waves
