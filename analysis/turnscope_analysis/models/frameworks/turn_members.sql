-- One row per framework span in a turn, with that turn's id.
with turn_ids as (
    select
        trace_id,
        turn_key,
        -- The first call arrives long before the root, so a link to a running turn stays good.
        coalesce(
            any_value(own_turn_id),
            md5(trace_id || coalesce(
                arg_min(span_id, (started_at, span_id)) filter (where role in ('model', 'tool')),
                turn_key
            ))
        ) as turn_id
    from members
    join piece_turns using (trace_id, piece)
    group by trace_id, turn_key
)

select members.*, turn_id, piece = turn_key and span_id = root_span_id and not is_fragment as is_root
from members
join piece_turns using (trace_id, piece)
join turn_ids using (trace_id, turn_key)
