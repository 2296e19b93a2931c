-- One row per example turn of an incident, the best first.
with examples as (
    select unnest(example_turn_ids) as turn_id, generate_subscripts(example_turn_ids, 1) as place
    from stored_incidents
    where incident_id = $id
)

select turn.*
from picked_turns as turn
join examples using (turn_id)
order by place
