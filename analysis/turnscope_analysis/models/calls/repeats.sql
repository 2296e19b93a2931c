-- One row per tool call that the loop rule reads. Its twin is `LoopDetector`.
--
-- A call is evidence of a loop when its agent has made it, with the same result, three times since
-- the turn last saw anything new; or has seen it fail the same way three times in all.
with judged as (
    select
        turn,
        call_index,
        pass_index,
        tool,
        is_failed,
        -- A call that cannot be seen is like no other, and so counts as progress.
        if(
            is_visible,
            hash(
                text_key(agent), text_key(tool), text_key(args_fingerprint),
                text_key(result_fingerprint), is_failed
            ),
            hash(call_index)
        ) as same
    from tool_requests
    where
        is_finished
        and not is_polling
        and turn in (
            select turn from tool_requests
            where is_visible
            group by turn, agent, tool, args_fingerprint, result_fingerprint
            having count(*) > 1
        )
    -- Copies within one pass were asked for before any of their results was known.
    -- With no record of the passes, each call stands alone.
    qualify
        row_number() over (partition by turn, same, pass_index order by call_index) = 1
        or turn in (select turn from tool_requests except select turn from pass_order)
),

counted as (
    select
        *,
        row_number() over (partition by turn, same order by call_index) as times_in_turn
    from judged
),

stretches as (
    select
        *,
        count(*) filter (where times_in_turn = 1)
            over (partition by turn order by call_index) as stretch
    from counted
)

select
    *,
    if(
        is_failed,
        times_in_turn,
        row_number() over (partition by turn, same, stretch order by call_index)
    ) >= loop_repeats() as is_evidence
from stretches
