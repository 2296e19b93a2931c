-- One row per dispatched tool call.
select
    call.*,
    head.turn_id, head.trace_id, head.service, head.environment, head.release,
    coalesce(repeats.is_repeat, false) as is_repeat
from tool_requests as call
join turn_heads as head using (turn)
left join repeats using (turn, call_index)
