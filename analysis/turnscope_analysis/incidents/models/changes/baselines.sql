-- One row per candidate: the metric's usual level, noise and rhythm in the 14 days before it.
-- It is frozen there, so a regression that lasts for days does not become its own baseline.
with past as materialized (
    select candidate, readings.hour, observed, weight, turns
    from candidates
    join readings using (series)
    where readings.hour < candidates.hour and readings.hour >= candidates.hour - interval 14 day
),

centres as (
    select candidate, median(observed) as centre
    from past
    group by candidate
    having sum(turns) >= $min_baseline_turns
),

spreads as (
    select
        candidate,
        centre,
        -- Hours are clipped at three robust deviations, so that an earlier incident moves little.
        3 * greatest(1.4826 * median(abs(observed - centre) * sqrt(weight)), 0.4) as clip
    from past
    join centres using (candidate)
    group by all
),

levels as (
    select
        candidate,
        centre + sum(deviation * sqrt(weight)) / sum(weight) as usual,
        -- Few hours understate the noise as often as not, so a prior of 1 counts as two more.
        greatest((sum(deviation * deviation) + 2) / (count(*) + 1), 0.16) as variance,
        sum(weight) as usual_weight
    from (
        select *, least(greatest((observed - centre) * sqrt(weight), -clip), clip) as deviation
        from past
        join spreads using (candidate)
    )
    group by candidate, centre
),

occurrences as (
    select candidate, slot, weighted_avg(observed, weight) as observed, sum(weight) as weight
    from (select *, unnest(slots_of(hour)) as slot from past)
    group by candidate, slot, hour::date
),

-- A slot that was clearly higher on most of its past occurrences is a habit, such as a nightly job.
habits as (
    select candidate, slot, quantile_disc(observed, 0.5) as habit
    from occurrences
    join levels using (candidate)
    group by candidate, slot, usual, variance
    having (habit - usual) * sqrt(sum(weight) / variance) > 3
)

select levels.*, coalesce(by_slot, map {}) as habits
from levels
left join (
    select candidate, map(list(slot), list(habit)) as by_slot from habits group by candidate
) using (candidate)
