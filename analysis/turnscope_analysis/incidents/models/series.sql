-- One row per incident and hour of its metric, from a day or its own length before it to half a
-- day after.
with shown as materialized (
    select
        incident_id, scope, service, environment, kind, metric, baseline, first_hour, last_hour,
        baseline_cost_usd / factors_before.traffic as usual_cost_per_turn,
        unnest(generate_series(
            first_hour - to_hours(least(greatest(date_diff('hour', first_hour, last_hour), 24), 168)),
            last_hour + interval 12 hour,
            interval 1 hour
        )) as hour
    from findings
),

points as (
    select incident_id, hour, amount / base as value, baseline, turns as turn_count
    from shown
    join readings using (scope, metric, hour)
    union all
    select incident_id, hour, sum(traffic.turns), sum(coalesce(usual_turns, usual * elapsed)),
        sum(traffic.turns)
    from shown
    join traffic using (hour)
    left join spike_hours using (incident_id, hour)
    where metric = 'traffic'
        and traffic.service is not distinct from shown.service
        and traffic.environment is not distinct from shown.environment
        and traffic.scope = coalesce(shown.scope, traffic.scope)
    group by all
    union all
    -- Passes per turn: of the suspect turns in an hour that has any, else of the agent's other turns.
    select
        incident_id,
        hour,
        coalesce(suspects.passes / suspects.turns, hours.passes / nullif(settled_turns, 0)),
        baseline,
        coalesce(suspects.turns, settled_turns)
    from shown
    join hours using (scope, hour)
    left join (
        select incident_id, hour, sum(pass_count) as passes, count(*) as turns
        from loop_excess
        group by all
    ) as suspects using (incident_id, hour)
    where metric in ('loop', 'long')
    union all
    select
        incident_id,
        hour,
        if(metric = 'stops', coalesce(suspects.turns, 0) / all_hours.turn_count, coalesce(retries, 0)),
        baseline,
        if(metric = 'stops', all_hours.turn_count, suspects.turns)
    from shown
    join all_hours using (scope, hour)
    left join (
        select incident_id, hour, count(*) as turns, count(*) filter (is_retry) as retries
        from folded_turns
        group by all
    ) as suspects using (incident_id, hour)
    where metric in ('stops', 'retries')
    union all
    select incident_id, hour, value, baseline, turn_count from burst_series
),

dollars as (
    select incident_id, hour, cost_usd - expected_turns * usual_cost_per_turn as excess_cost_usd
    from spike_hours
    join shown using (incident_id, hour)
    union all
    select incident_id, hour, sum(excess_cost_usd) from loop_excess group by all
    union all
    select incident_id, hour, excess_cost_usd from burst_series
)

select
    published_id as incident_id,
    hour,
    value::double as value,
    points.baseline::double as baseline,
    coalesce(turn_count, 0)::bigint as turn_count,
    hour between first_hour and last_hour as is_during,
    excess_cost_usd
from shown
join (select incident_id, published_id from worded) using (incident_id)
left join points using (incident_id, hour)
left join dollars using (incident_id, hour)
where value is not null or excess_cost_usd <> 0
order by published_id, hour
