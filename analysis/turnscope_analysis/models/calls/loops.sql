-- One row per turn with a proven loop: the call that repeated most, and the passes it wasted.
with looping_calls as (
    select
        turn,
        same,
        any_value(tool) as tool,
        any_value(is_failed) as is_failed,
        count(*) as times,
        min(call_index) as first_call_index,
        list(distinct stretch) filter (where is_evidence) as stretches,
        bool_or(is_evidence) as is_proven
    from repeats
    group by turn, same
    qualify bool_or(is_proven) over (partition by turn)
),

worst as (
    select
        turn,
        list(same) filter (where is_proven) as looping,
        flatten(list(stretches) filter (where not is_failed)) as stalls
    from looping_calls
    group by turn
),

-- An ordinary re-read elsewhere in the turn is not part of the loop.
in_loop as (
    select repeats.*
    from repeats
    join worst using (turn)
    where
        times_in_turn > 1
        and (list_contains(stalls, stretch) or (is_failed and list_contains(looping, same)))
),

-- Ties go to the earliest call, so that the name does not change while a cycle runs.
spread as (
    select turn, count(*) as distinct_calls, arg_min(call, (-times, first_call_index)) as call
    from looping_calls as call
    semi join in_loop using (turn, same)
    group by turn
),

wasted as (
    select turn, list(pass_index) as wasted_passes
    from (
        select turn, pass_index
        from repeats
        left join (
            select turn, call_index, true as is_in_loop from in_loop
        ) using (turn, call_index)
        group by all
        having count(is_in_loop) = count(*)
    )
    group by all
)

select
    turn,
    case
        when call.is_failed then 'failure'
        when distinct_calls > 1 then 'cycle'
        else 'repeat'
    end as loop_kind,
    call.tool as loop_tool,
    call.times as loop_count,
    wasted_passes
from spread
left join wasted using (turn)
