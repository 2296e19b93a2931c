-- Two rows per change in cost, as `cost_split` takes them. The baseline is scaled to the turns
-- that were expected, so that it reads "what this would usually have cost".
with sums as (
    select incident_id, side, sum(columns('^priced_(.*)$')) as '\1'
    from compared_hours
    group by all
)

select
    incident_id as key,
    side,
    columns(sums.* exclude (incident_id, side))
        * if(side = 'before', expected_turns / nullif(turns, 0), 1)
from sums
join (select incident_id, sum(expected_turns) as expected_turns from spike_hours group by all)
    using (incident_id)
