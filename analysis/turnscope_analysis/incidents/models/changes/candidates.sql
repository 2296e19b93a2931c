-- One row per hour at which a metric may have begun to rise. This is a cheap and lenient screen
-- against a flat average; `evidence` then judges each candidate with care.
with running as materialized (
    select
        series,
        hour,
        is_share,
        threshold,
        observed,
        weight,
        turns,
        row_number() over so_far as position,
        sum(turns) over so_far as all_turns,
        sum(weight) over so_far as weights,
        sum(weight * observed) over so_far as total,
        sum(weight * observed * observed) over so_far as squares
    from readings
    where series in (select series from readings where amount > 0 or not is_share)
    window so_far as (partition by series order by hour rows unbounded preceding)
),

compared as (
    select
        this.*,
        this.weights - this.weight as weights_before,
        this.total - this.weight * this.observed as total_before,
        weights_before - coalesce(old.weights, 0) as usual_weight,
        (total_before - coalesce(old.total, 0)) / usual_weight as usual,
        (
            this.squares - this.weight * this.observed * this.observed - coalesce(old.squares, 0)
            - usual_weight * usual * usual
        ) / least(this.position - 1, 336) as variance
    from running as this
    left join running as old on old.series = this.series and old.position = this.position - 337
    where this.all_turns - this.turns >= $min_baseline_turns
),

high as (
    select * from compared where observed > usual + 0.6 * threshold
),

starts as (
    select this.*, unnest([0, 1, 3, 7, 15, 31, 63, 127]) + this.position as last_position
    from high as this
    anti join high as previous
        on previous.series = this.series and previous.position = this.position - 1
            and this.position % 12 <> 0
)

select
    hash(series, starts.hour) as candidate,
    series,
    starts.hour,
    -- Only whole windows count, so later data never changes when a candidate became known.
    min(ahead.hour) as known_at
from starts
join running as ahead using (series)
where ahead.position = starts.last_position
    and evidence_of(
        starts.is_share,
        (ahead.total - total_before) / (ahead.weights - weights_before),
        usual,
        ahead.weights - weights_before,
        greatest(variance, 0.1),
        0.7 * starts.threshold
    ) >= $evidence / 2
group by all
