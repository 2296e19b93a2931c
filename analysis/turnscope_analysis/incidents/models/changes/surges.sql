-- One row per hour at which traffic may have begun to rise, and hour of the week after it.
-- What is usual is frozen at the start, so a surge of days does not become its own baseline.
with screened as (
    select
        scope,
        hour,
        dispersion,
        count_evidence(turns, usual, dispersion, $traffic_ratio ** 0.75) as evidence,
        sum(evidence) over (partition by scope order by hour) as total
    from traffic
),

starts as (
    select scope, hour as candidate_hour, dispersion
    from screened
    window in_order as (partition by scope order by hour)
    qualify evidence > 0 and coalesce(lag(evidence) over in_order, 0) <= 0
        and max(total) over (in_order rows between current row and 167 following)
            - (total - evidence) >= $evidence / 4
),

followed as (
    select
        starts.scope,
        candidate_hour,
        this.hour,
        this.turns,
        this.elapsed,
        usual_turns(this.hour, frozen.on_workdays, frozen.on_other_days, this.on_same_weekdays)
            as frozen_usual,
        coalesce(frozen_usual, this.usual) as expected,
        greatest(expected, if(is_working_time(this.hour), frozen.on_workdays, frozen.on_other_days))
            as high,
        count_inflation(high, starts.dispersion, coalesce(frozen.past_days, this.past_days))
            as inflation
    from (select *, unnest(range(168)) as later from starts) as starts
    join traffic as this on this.scope = starts.scope and this.hour = candidate_hour + to_hours(later)
    -- The estimates for the first 24 hours rest on nothing after the start.
    left join traffic as frozen
        on frozen.scope = starts.scope and frozen.hour = candidate_hour + to_hours(later % 24)
)

select
    hash(scope, candidate_hour) as candidate,
    scope,
    candidate_hour,
    hour,
    expected as usual,
    turns - high * elapsed as excess,
    high * elapsed + 0.1 as weight,
    -- An unfinished hour can speak for a surge, but not yet against one.
    greatest(count_evidence(turns, high, inflation, $traffic_ratio), if(elapsed < 1, 0, null))
        as evidence
from followed
