-- One row per pass: what its model call and its tools show together.
with intervals as (
    select
        *,
        -- Only what reaches past the earlier calls adds time, so parallel tools count once.
        max(ended_at) over (
            partition by turn, pass_index
            order by call_index
            rows between unbounded preceding and 1 preceding
        ) as covered_until
    from (
        select turn, pass_index, call_index, is_final_answer, started_at, ended_at
        from tool_requests
        where pass_index is not null
    )
),

tools as (
    select
        turn,
        pass_index,
        count(*) as tool_call_count,
        bool_and(is_final_answer) as are_final_answers,
        min(started_at) as tools_started_at,
        max(ended_at) as tools_ended_at,
        sum(greatest(ms_between(greatest(started_at, covered_until), ended_at), 0)) as tool_ms
    from intervals
    group by all
),

-- ADK's only sign of a cancelled call is a missing finish reason, yet some models never give one.
-- A call without one that the turn went on from shows that its model is one of those.
cancelled as (
    select
        turn, model, pass_index,
        output_tokens is not null and next_started_at >= ended_at as went_on
    from pass_order
    join (
        select id, model, output_tokens, ended_at
        from model_requests
        where not is_own and status = 'cancelled'
    ) using (id)
),

reasonless_models as (
    select distinct turn, model, true as gives_no_reason
    from tools
    right join cancelled using (turn, pass_index)
    where went_on or tool_call_count > 0
),

joined as (
    select
        id, turn, is_own, is_in_tool, parent_id, started_at, ended_at, error_type, pass_index,
        requested_tools, finish_reason, tool_call_count, are_final_answers, tool_ms,
        if(
            gives_no_reason
            and pass.status = 'cancelled'
            and (tool_call_count > 0 or output_tokens is not null),
            'ok',
            pass.status
        ) as status,
        if(is_own, pass.model_latency_ms, ms_between(started_at, least(ended_at, tools_started_at)))
            as model_latency_ms,
        ms_between(started_at, greatest(ended_at, tools_ended_at)) as duration_ms
    from model_requests as pass
    join (select id, pass_index from pass_order) using (id)
    left join tools using (turn, pass_index)
    left join reasonless_models using (turn, model)
)

select
    * exclude (requested_tools, finish_reason, are_final_answers),
    case
        when status in ('error', 'cancelled') then false
        when is_own and requested_tools is not null then requested_tools = 0
        when tool_call_count > 0 then are_final_answers
        when requested_tools is not null then requested_tools = 0
        when finish_reason in ('tool_call', 'tool_calls', 'tool_use', 'function_call') then false
        -- Otherwise it is terminal once it is clear that no tool span will follow.
    end as shows_terminal
from joined
