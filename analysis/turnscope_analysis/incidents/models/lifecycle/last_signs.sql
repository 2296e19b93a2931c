-- One row per change that goes on: the latest moment since which its turns are clearly still bad.
-- Its end moves with every turn until a recovery is certain, so that cannot tell if a fix worked.
with sized as (
    select
        incident_id, turn_id, sided_turns.started_at, side,
        if(metric in {skewed_metrics}, ln(greatest(amount, 0) + 1e-9), amount) as size
    from sided_turns
    join findings using (incident_id)
    where has_recovered is false and metric <> 'traffic' and not (side = 'before' and exists (
        from skipped
        where skipped.incident_id = sided_turns.incident_id and hour >= from_at and hour < until_at
    ))
),

levels as (
    select
        incident_id,
        avg(size) filter (side = 'before') as usual,
        avg(size) filter (side = 'after') - usual as rise,
        greatest(
            stddev_pop(size) filter (side = 'before'), stddev_pop(size) filter (side = 'after') / 2
        ) as deviation
    from sized
    group by incident_id
),

tails as (
    select incident_id, started_at, count(*) over from_here as turns, avg(size) over from_here as level
    from sized
    where side = 'after'
    window from_here as (
        partition by incident_id order by started_at desc, turn_id rows unbounded preceding
    )
)

select incident_id, max(started_at) as shown_since
from tails
join levels using (incident_id)
-- Sessions make turns alike, so the margin is wide.
where turns >= 5 and level - usual >= rise / 4 and (level - usual) * sqrt(turns) >= 4 * deviation
group by incident_id
