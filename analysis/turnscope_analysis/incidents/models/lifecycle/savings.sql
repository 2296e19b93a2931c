-- One row per incident that has ended: how much less a turn costs since, as measured.
-- Costs have heavy tails, so a spike takes each side from whole hours where those hold more turns.
with sides as (
    select
        incident_id,
        hour > greatest(since, worsened_at) and hour + interval 1 hour < least(stepped_at, near_at)
            as is_bad,
        sum(priced_turns) as turns,
        sum(priced_cost_usd) / nullif(sum(priced_turns), 0) as usd
    from edges
    join edge_steps using (incident_id, edge)
    join (select incident_id, worsened_at from findings) using (incident_id)
    join hours using (scope)
    where edge = 'end' and metric = 'cost' and hour >= near_at - interval 7 day and (
        is_bad
        or hour >= greatest(stepped_at, near_at)
            and hour + interval 1 hour <= least(until, near_at + interval 7 day)
    )
    group by incident_id, is_bad
)

select
    incident_id,
    if(bad.turns > bad_turns, bad.usd, bad_usd) - if(good.turns > good_turns, good.usd, good_usd)
        as usd_per_turn
from edge_steps
left join (from sides where is_bad) as bad using (incident_id)
left join (from sides where not is_bad) as good using (incident_id)
where edge = 'end'
