-- One row per framework span in a turn, with every column that it came with.
select
    span.* exclude (agent, user_id, labels),
    members.* exclude (role, started_at, is_nested, session_id),
    piece_turns.* exclude (piece)
from trace_spans as span
join members on members.id = span_key(span.trace_id, span.span_id)
join piece_turns using (piece)
