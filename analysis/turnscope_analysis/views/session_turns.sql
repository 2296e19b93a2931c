-- One row per turn that has a session: its place in it.
select
    turn_id,
    session_id,
    service,
    environment,
    started_at,
    row_number() over session as turn_index,
    lag(turn_id) over session as previous_turn_id,
    lead(turn_id) over session as next_turn_id,
    first_input_tokens,
    first_input_tokens - lag(first_input_tokens) over session as history_growth_tokens
from stored_turns
where session_id is not null
window session as (partition by session_id, service, environment order by started_at, turn_id)
