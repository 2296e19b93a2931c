-- One row per pass: its place in its turn.
select
    id, turn, started_at, is_own, scope_id,
    text_key(agent) as agent_key,
    hash(turn, scope_id, agent_key) as scope,
    row_number() over in_turn as pass_index,
    lead(started_at) over in_turn as next_started_at
from model_requests
window in_turn as (partition by turn order by started_at, span_id)
