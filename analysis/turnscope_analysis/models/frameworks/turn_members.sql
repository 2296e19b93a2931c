-- One row per framework span in a turn, with every column that it came with.
select
    span.* exclude (id, parent_id, role, agent, user_id, labels),
    member.* exclude (trace, started_at, ended_at, duration_ms, is_nested, session_id)
from trace_spans as span
join (from members join subtree_turns using (subtree)) as member on member.id = span.id
