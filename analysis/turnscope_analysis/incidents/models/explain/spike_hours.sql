-- One row per hour of a change in cost: what it cost, and how many priced turns were expected.
-- Traffic counts as usual, and so costs nothing extra, outside the hours when it clearly surged.
with grid as (
    select *, unnest(generate_series(first_hour, last_hour, interval 1 hour)) as hour
    from periods
    where metric = 'cost'
)

select
    incident_id,
    hour,
    coalesce(priced_cost_usd, 0) as cost_usd,
    if(
        usual is not null and (
            hour between surge_first_hour and surge_last_hour
            or sum(evidence) over (partition by incident_id) > 1
        ),
        -- Never quite zero, so that a surge in hours that are always empty has a baseline.
        greatest(usual, 0.1) * sum(priced_turns) over (partition by incident_id)
            / sum(turn_count) over (partition by incident_id),
        coalesce(priced_turns, 0)
    ) as expected_turns
from grid
left join hours using (scope, hour)
left join traffic using (scope, hour)
