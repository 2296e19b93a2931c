-- One row per pass: its place in its turn.
select
    id, turn, started_at, agent, is_own, scope_id,
    hash(turn, scope_id, agent) as scope,
    row_number() over (partition by turn order by started_at, span_id) as pass_index
from model_requests
