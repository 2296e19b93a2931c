-- One row per model call that a framework recorded and the connector did not.
--
-- Several nested spans may record one call, each with some of its fields. The outermost that has a
-- field gives it, and of spans side by side, which are attempts, the last.
with ranked as (
    select
        *,
        in_order_of_depth(depth, -epoch_us(started_at), id) as outer_first,
        -- The innermost span is closest to the provider: ADK's stay open while the tools run.
        if(role = 'model', in_order_of_depth(depth, epoch_us(started_at), id), null) as inner_last
    from turn_members
    where is_model(role)
),

merged as (
    select
        call_id as id,
        any_value(columns(['turn', 'trace', 'is_in_tool', 'scope_id'])),
        arg_min_null(parent_id, outer_first) as parent_id,
        arg_min(
            columns([
                'span_id', 'model', 'finish_reason', 'input_tokens', 'cached_input_tokens',
                'cache_write_tokens', 'output_tokens', 'thinking_tokens', 'search_queries',
                'history_length', 'requested_tools', 'first_chunk_ms', 'instruction_fingerprint',
                'tools_fingerprint'
            ]),
            outer_first
        ),
        arg_max(columns(['provider', 'agent']), outer_first),
        min(if(role = 'model', started_at, null)) as started_at,
        arg_max(ended_at, inner_last) as ended_at,
        if(bool_or(status = 'refused'), 'refused', arg_max(status, inner_last)) as status,
        arg_max_null(error_type, inner_last) as error_type,
        arg_max(ranked.id, inner_last) as innermost_id,
        arg_max(output_tokens is not null, inner_last) as innermost_has_usage,
        arg_max(input_tokens, inner_last) as innermost_input_tokens,
        arg_max(depth, inner_last) as innermost_depth
    from ranked
    group by call_id
    -- A wrapper with no call inside is a callback's reply, or a call that a limit refused.
    having count(inner_last) > 0
),

own_calls as (
    select host_id, role, started_at, ended_at
    from own_spans
    where role = 'pass' or (role = 'check' and model is not null)
),

-- The host's current span is the call's wrapper, or else the parent of every call by that agent.
seen_by_connector as (
    select host_id as id from own_calls where role = 'pass'
    union all
    select call.call_id
    from (
        select call_id, started_at, unnest([call_id, parent_id]) as host_id
        from members
        semi join own_turns using (trace)
        where role = 'model'
    ) as call
    asof join own_calls
        on own_calls.host_id = call.host_id and own_calls.started_at <= call.started_at
    where call.started_at <= own_calls.ended_at
)

select merged.* replace (if(is_answer, 0, requested_tools) as requested_tools)
from merged
-- LangChain takes a structured answer as a tool call, which only the step around it tells apart.
left join (
    select span_key(trace_id, span_id) as parent_id, true as is_answer
    from trace_spans
    where role = 'step' and outcome = 'answered'
) using (parent_id)
anti join seen_by_connector using (id)
