-- One row per turn of a session, up to the 500th: the history that its first pass sent.
select service, environment, turn_index, first_input_tokens
from session_turns
where session_id = $session and turn_index <= 500
order by all
