-- One row per pass, without its cost.
with earlier_attempts as (
    select
        turn,
        span_id,
        count(*) as attempts,
        sum(input_tokens) as input_tokens,
        sum(cached_input_tokens) as cached_input_tokens,
        sum(cache_write_tokens) as cache_write_tokens,
        sum(output_tokens) as output_tokens,
        sum(thinking_tokens) as thinking_tokens,
        sum(search_queries) as search_queries
    from further_requests
    where purpose = 'attempt'
    group by all
),

-- In an open turn, a tool span may yet follow each agent's latest pass.
latest_open_passes as (
    select turn, max(pass_index) as pass_index, true as may_get_tools
    from pass_order
    semi join (select * from turn_heads where outcome is null) using (turn)
    group by turn, pass_order.agent
),

-- An agent with a step limit (smolagents) ends only on its final-answer tool, or on the answer that
-- the limit forces. Its other replies with no tool call are plans, or code that it ran.
working_passes as (
    select turn, pass_index, true as is_working
    from pass_order
    semi join (
        select span_key(trace_id, span_id) as scope_id from trace_spans where step_limit is not null
    ) using (scope_id)
    qualify pass_index < max(pass_index) over (partition by scope_id)
),

-- Some instrumentors show that tools were asked for, and record none.
turns_with_tools as (
    select distinct turn, true as has_tool_spans from tool_requests
),

measured as (
    select
        pass.*,
        ms_between(pass.started_at, tools_ended_at) as duration_ms,
        if(
            is_working and tool_call_count is null,
            false,
            coalesce(shows_terminal, if(may_get_tools, null, true))
        ) as is_terminal,
        pass.status = 'ok' and not shows_terminal and not is_own and has_tool_spans is null
            as are_tools_unseen,
        if(are_tools_unseen, null, coalesce(tool_ms, 0)) as tool_latency_ms
    from pass_results as pass
    left join latest_open_passes using (turn, pass_index)
    left join working_passes using (turn, pass_index)
    left join turns_with_tools using (turn)
)

select
    head.turn_id, head.trace_id, head.service, head.environment, head.release, pass.span_id,
    pass.pass_index, pass.agent, pass.provider, pass.model, pass.started_at, pass.duration_ms,
    pass.status, pass.error_type, pass.finish_reason, pass.is_terminal,
    coalesce(list_contains(loops.wasted_passes, pass.pass_index), false) as is_repeat,
    if(are_tools_unseen, null, coalesce(pass.tool_call_count, 0)) as tool_call_count,
    greatest(pass.attempts, 1 + coalesce(earlier.attempts, 0)) as attempts,
    pass.history_length,
    pass.input_tokens as context_tokens,
    known_sum(pass.input_tokens, earlier.input_tokens) as input_tokens,
    known_sum(pass.cached_input_tokens, earlier.cached_input_tokens) as cached_input_tokens,
    known_sum(pass.cache_write_tokens, earlier.cache_write_tokens) as cache_write_tokens,
    known_sum(pass.output_tokens, earlier.output_tokens) as output_tokens,
    known_sum(pass.thinking_tokens, earlier.thinking_tokens) as thinking_tokens,
    known_sum(pass.search_queries, earlier.search_queries) as search_queries,
    pass.model_latency_ms, pass.provider_latency_ms, pass.first_chunk_ms, pass.tool_latency_ms,
    pass.callback_ms,
    at_least_zero(
        pass.duration_ms - pass.model_latency_ms - pass.tool_latency_ms
        - coalesce(pass.callback_ms, 0)
    ) as other_ms,
    pass.instruction_fingerprint, pass.tools_fingerprint
from measured as pass
join turn_heads as head using (turn)
left join loops using (turn)
left join earlier_attempts as earlier
    on earlier.turn = pass.turn and earlier.span_id = pass.span_id
