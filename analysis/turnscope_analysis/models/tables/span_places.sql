-- One row per span that bears on a turn, with that turn if it has one. The store splits long
-- traces by this. The spans of the connector have NULL for `lacks_parent`.
with placed as (
    select id, turn, members.is_fragment, members.missing_id is not null as lacks_parent
    from members
    semi join subtrees using (subtree)
    left join subtree_turns using (subtree)
    union all
    select id, turn, false, null from own_spans
)

select span.trace_id, span.span_id, head.turn_id, placed.is_fragment, placed.lacks_parent
from placed
join trace_spans as span using (id)
left join turn_heads as head using (turn)
