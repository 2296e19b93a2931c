-- One row per piece: the turn that it is part of.
--
-- `turn_key` is the connector's turn id where the connector saw the turn, and else a piece's name.
with
-- A fragment inside a finished turn's time lost a span on the way, and belongs to that turn.
enclosed as (
    select
        fragment.trace_id,
        fragment.piece,
        arg_max(whole.piece, (whole.started_at, whole.piece)) as whole_piece
    from pieces as fragment
    join pieces as whole
        on
            whole.trace_id = fragment.trace_id
            and fragment.started_at between whole.started_at and whole.ended_at
            and (fragment.is_nested or coalesce(fragment.session_id = whole.session_id, true))
    where fragment.is_fragment and not whole.is_fragment
    group by all
),

hosts as (
    select trace_id, host_span_id, turn_id, started_at from own_spans
    union all
    select trace_id, turn_host_span_id, turn_id, started_at from own_turns
),

-- The connector names the host's spans that were current, some of which may not have arrived.
hosted as (
    select known.trace_id, known.piece, arg_min(turn_id, (hosts.started_at, turn_id)) as turn_id
    from (
        select trace_id, piece, span_id from members where role is not null
        union all
        select trace_id, piece, piece from pieces where is_fragment
    ) as known
    join hosts on hosts.trace_id = known.trace_id and hosts.host_span_id = known.span_id
    group by all
),

standing as (
    select
        pieces.*,
        hosted.turn_id,
        -- Turns that share a parent were started side by side, and none is inside another.
        not is_fragment
        and count(*) filter (where not is_fragment)
            over (partition by trace_id, missing_span_id) > 1 as has_siblings
    from pieces
    anti join enclosed using (trace_id, piece)
    left join hosted using (trace_id, piece)
),

-- What may be part of a turn that still runs: a fragment, or an agent tool's finished run.
loose as (
    select * from standing
    where turn_id is null and missing_span_id is not null and not has_siblings
),

own_turn_counts as (
    select trace_id, count(*) as turn_count from own_turns group by all
),

within_own_turn as (
    select
        loose.trace_id,
        loose.piece,
        arg_max(
            own.turn_id,
            (loose.session_id is not distinct from own.session_id, own.started_at, own.turn_id)
        ) as turn_id
    from loose
    join own_turns as own using (trace_id)
    join own_turn_counts using (trace_id)
    where
        loose.started_at between own.started_at
        and own.last_seen_at + if(own.is_open, running_for(), interval 0 second)
        -- An agent tool runs in a session of its own.
        and (turn_count = 1 or coalesce(loose.session_id = own.session_id, true))
    group by all
),

-- Nothing ties the remaining fragments together but their trace. They make one open turn, or one
-- a session in a trace that is known to run turns side by side.
unplaced as (
    select
        loose.*,
        if(
            trace_id in (select trace_id from standing where has_siblings), session_id, null
        ) as lane
    from loose
    anti join within_own_turn using (trace_id, piece)
),

open_turns as (
    select
        trace_id,
        lane,
        arg_min(piece, (started_at, piece)) as first_piece,
        min(started_at) as started_at,
        max(ended_at) as ended_at
    from unplaced
    where is_fragment
    group by all
    having bool_or(has_calls)
),

within_open_turn as (
    select unplaced.trace_id, unplaced.piece, open_turns.first_piece
    from unplaced
    join open_turns
        on open_turns.trace_id = unplaced.trace_id
        and open_turns.lane is not distinct from unplaced.lane
    where unplaced.started_at between open_turns.started_at and open_turns.ended_at + running_for()
),

keyed as (
    select
        standing.*,
        coalesce(standing.turn_id, within_own_turn.turn_id) as own_turn_id,
        coalesce(own_turn_id, first_piece, if(is_fragment, null, piece)) as turn_key
    from standing
    left join within_own_turn using (trace_id, piece)
    left join within_open_turn using (trace_id, piece)
),

with_enclosed as (
    select trace_id, piece, turn_key, own_turn_id, has_calls, is_adk_run from keyed
    union all
    select trace_id, enclosed.piece, turn_key, own_turn_id, fragment.has_calls, false
    from enclosed
    join pieces as fragment using (trace_id, piece)
    join (
        select trace_id, piece as whole_piece, turn_key, own_turn_id from keyed
    ) using (trace_id, whole_piece)
),

judged as (
    select
        *,
        bool_or(has_calls or is_adk_run or own_turn_id is not null)
            over (partition by trace_id, turn_key) as is_certain
    from with_enclosed
    where turn_key is not null
)

select trace_id, piece, turn_key, own_turn_id
from judged
-- A gateway's agent span, with no call of its own, is no turn beside a real one.
qualify is_certain or not (
    bool_or(is_certain) over (partition by trace_id)
    or trace_id in (select trace_id from own_turns)
)
