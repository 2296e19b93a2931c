-- One row per pass: its model call together with its tools.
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
reasonless_models as (
    select distinct pass.turn, pass.model, true as gives_no_reason
    from model_requests as pass
    join (select id, pass_index from pass_order) as place using (id)
    left join tools using (turn, pass_index)
    left join pass_order as next_pass
        on next_pass.turn = pass.turn and next_pass.pass_index = place.pass_index + 1
    where
        not pass.is_own
        and pass.status = 'cancelled'
        and (
            tools.tool_call_count > 0
            or (pass.output_tokens is not null and next_pass.started_at >= pass.ended_at)
        )
),

joined as (
    select
        pass.* replace (
            if(
                gives_no_reason
                and status = 'cancelled'
                and (tool_call_count > 0 or output_tokens is not null),
                'ok',
                status
            ) as status,
            if(
                is_own,
                model_latency_ms,
                ms_between(started_at, least(ended_at, tools_started_at))
            ) as model_latency_ms
        ),
        place.pass_index,
        tools.tool_call_count,
        tools.are_final_answers,
        tools.tool_ms,
        greatest(ended_at, tools_ended_at) as tools_ended_at
    from model_requests as pass
    join (select id, pass_index from pass_order) as place using (id)
    left join tools using (turn, pass_index)
    left join reasonless_models using (turn, model)
)

select
    *,
    case
        when status in ('error', 'cancelled') then false
        when is_own and requested_tools is not null then requested_tools = 0
        when tool_call_count > 0 then are_final_answers
        when requested_tools is not null then requested_tools = 0
        when finish_reason in ('tool_call', 'tool_calls', 'tool_use', 'function_call') then false
        -- Otherwise it is terminal once it is clear that no tool span will follow.
    end as shows_terminal
from joined
