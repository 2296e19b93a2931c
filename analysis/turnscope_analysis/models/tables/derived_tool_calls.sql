-- One row per dispatched tool call.
select
    call.* replace (coalesce(call.agent, pass.agent) as agent),
    turn.service,
    turn.environment,
    turn.release,
    coalesce(repeats.times_in_turn > 1, false) as is_repeat
from tool_requests as call
join turn_heads as turn using (trace_id, turn_id)
left join (
    select trace_id, turn_id, pass_index, agent from model_requests
) as pass using (trace_id, turn_id, pass_index)
left join (
    select trace_id, turn_id, call_index, times_in_turn from repeats
) as repeats using (trace_id, turn_id, call_index)
