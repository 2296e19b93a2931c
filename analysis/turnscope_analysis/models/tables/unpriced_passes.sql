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
    group by turn, agent_key
),

-- An agent with a step limit (smolagents) ends only on its final-answer tool, or on the answer that
-- the limit forces. Its other replies with no tool call are plans, or code that it ran.
working_passes as (
    select turn, pass_index, true as is_working
    from pass_order
    semi join (
        select id as scope_id from marked_spans where step_limit is not null
    ) using (scope_id)
    qualify pass_index < max(pass_index) over (partition by scope_id)
),

-- ADK asks a model again only after a tool or a run of code, and that leaves no span.
undecided as (
    select id, scope, pass_index
    from pass_order
    semi join (select id from pass_results where shows_terminal is null and not is_own) using (id)
    where next_started_at is not null and scope_id is not null
),

continued_passes as (
    select distinct later.turn, pass.pass_index, true as is_continued
    from pass_order as later
    join (
        select undecided.* from members join undecided using (id) where is_adk
    ) as pass on pass.scope = later.scope and pass.pass_index < later.pass_index
),

-- Some instrumentors show that tools were asked for, and record none.
turns_with_tools as (
    select turn, true as has_tool_spans from tool_requests where call_index = 1
),

measured as (
    select
        pass.*,
        if(
            is_working and tool_call_count is null,
            false,
            coalesce(shows_terminal, not is_continued, if(may_get_tools, null, true))
        ) as is_terminal,
        pass.status = 'ok' and not coalesce(shows_terminal, not is_continued) and not is_own
        and has_tool_spans is null as are_tools_unseen,
        if(are_tools_unseen, null, coalesce(tool_ms, 0)) as tool_latency_ms
    from pass_results as pass
    left join latest_open_passes using (turn, pass_index)
    left join continued_passes using (turn, pass_index)
    left join working_passes using (turn, pass_index)
    left join turns_with_tools using (turn)
)

select
    pass.turn, head.turn_id, head.trace_id, head.service, head.environment, head.release,
    call.span_id, call.agent, call.provider, call.model, call.started_at, call.error_type,
    call.finish_reason, pass.pass_index, pass.duration_ms, pass.status, pass.is_terminal,
    coalesce(list_contains(loops.wasted_passes, pass.pass_index), false) as is_repeat,
    coalesce(list_contains(loops.proving_passes, pass.pass_index), false) as proves_loop,
    if(are_tools_unseen, null, coalesce(pass.tool_call_count, 0)) as tool_call_count,
    greatest(call.attempts, 1 + coalesce(earlier.attempts, 0)) as attempts,
    call.input_tokens as context_tokens,
    known_sum(call.input_tokens, earlier.input_tokens) as input_tokens,
    known_sum(call.cached_input_tokens, earlier.cached_input_tokens) as cached_input_tokens,
    known_sum(call.cache_write_tokens, earlier.cache_write_tokens) as cache_write_tokens,
    known_sum(call.output_tokens, earlier.output_tokens) as output_tokens,
    known_sum(call.thinking_tokens, earlier.thinking_tokens) as thinking_tokens,
    known_sum(call.search_queries, earlier.search_queries) as search_queries,
    pass.model_latency_ms, call.provider_latency_ms, pass.tool_latency_ms,
    at_least_zero(
        pass.duration_ms - pass.model_latency_ms - pass.tool_latency_ms
        - coalesce(call.callback_ms, 0)
    ) as other_ms,
    columns(pass_measures())
from model_requests as call
join measured as pass on pass.id = call.id
join turn_heads as head on head.turn = call.turn
left join loops on loops.turn = call.turn
left join earlier_attempts as earlier
    on earlier.turn = call.turn and earlier.span_id = call.span_id
