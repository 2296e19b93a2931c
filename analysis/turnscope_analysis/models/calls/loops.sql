-- One row per turn with a proven loop: the call that repeated most, and the passes it wasted.
with looping_calls as (
    select
        trace_id,
        turn_id,
        same,
        any_value(tool) as tool,
        any_value(is_failed) as is_failed,
        count(*) as times,
        min(call_index) as first_call_index,
        list(distinct stretch) filter (where is_evidence) as stretches
    from repeats
    group by trace_id, turn_id, same
    having bool_or(is_evidence)
),

worst as (
    select
        trace_id,
        turn_id,
        arg_min(looping_calls, (-times, first_call_index)) as call,
        list(same) as looping,
        flatten(list(stretches) filter (where not is_failed)) as stalls
    from looping_calls
    group by trace_id, turn_id
),

-- An ordinary re-read elsewhere in the turn is not part of the loop.
in_loop as (
    select repeats.*
    from repeats
    join worst using (trace_id, turn_id)
    where
        times_in_turn > 1
        and (list_contains(stalls, stretch) or (is_failed and list_contains(looping, same)))
),

spread as (
    select trace_id, turn_id, count(distinct same) as distinct_calls
    from in_loop
    group by trace_id, turn_id
),

wasted as (
    select trace_id, turn_id, list(pass_index) as wasted_passes
    from (
        select trace_id, turn_id, pass_index
        from repeats
        left join (
            select trace_id, turn_id, call_index, true as is_in_loop from in_loop
        ) using (trace_id, turn_id, call_index)
        group by all
        having count(is_in_loop) = count(*)
    )
    group by all
)

select
    trace_id,
    turn_id,
    case
        when call.is_failed then 'failure'
        when distinct_calls > 1 then 'cycle'
        else 'repeat'
    end as loop_kind,
    call.tool as loop_tool,
    call.times as loop_count,
    wasted_passes
from worst
join spread using (trace_id, turn_id)
left join wasted using (trace_id, turn_id)
