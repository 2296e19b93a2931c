-- One row per suspect turn, with its incident. Turns of one agent that loop on one tool fold into
-- one incident until a whole day passes without any. So at most one begins on any date, and the
-- date can name it: a turn that arrives late, or is proven late, does not change the id.
with marked as (
    select
        *,
        coalesce(started_at > lag(started_at) over same_loop + interval 1 day, true) as is_first
    from suspect_turns
    window same_loop as (partition by scope, kind, loop_tool order by started_at, turn_id)
)

select
    * exclude (is_first),
    incident_id_of([
        kind, service, environment, agent, loop_tool,
        (max(started_at::date) filter (is_first) over same_loop)::varchar
    ]) as incident_id
from marked
window same_loop as (partition by scope, kind, loop_tool order by started_at, turn_id)
