-- One row per model call that a framework recorded and the connector did not.
--
-- Several nested spans may record one call, each with some of its fields. The outermost that has a
-- field gives it, and of spans side by side, which are attempts, the last.
with ranked as (
    select *, (depth, -epoch_us(started_at), span_id) as outer_first
    from turn_members
    where role in ('model', 'model_wrapper')
),

merged as (
    select
        call_id,
        any_value(trace_id) as trace_id,
        any_value(turn_id) as turn_id,
        any_value(is_in_tool) as is_in_tool,
        any_value(scope_id) as scope_id,
        any_value(span_id) filter (where id = call_id) as span_id,
        any_value(parent_span_id) filter (where id = call_id) as parent_span_id,
        min(started_at) filter (where role = 'model') as started_at,
        -- The innermost span is closest to the provider: ADK's stay open while the tools run.
        arg_max(
            {
                'id': id, 'depth': depth, 'ended_at': ended_at, 'status': status,
                'error_type': error_type, 'has_usage': output_tokens is not null
            },
            (depth, started_at, span_id)
        ) filter (where role = 'model') as innermost,
        arg_max(provider, outer_first) as provider,
        arg_max(agent, outer_first) as agent,
        arg_min(model, outer_first) as model,
        arg_min(finish_reason, outer_first) as finish_reason,
        arg_min(input_tokens, outer_first) as input_tokens,
        arg_min(cached_input_tokens, outer_first) as cached_input_tokens,
        arg_min(cache_write_tokens, outer_first) as cache_write_tokens,
        arg_min(output_tokens, outer_first) as output_tokens,
        arg_min(thinking_tokens, outer_first) as thinking_tokens,
        arg_min(search_queries, outer_first) as search_queries,
        arg_min(history_length, outer_first) as history_length,
        arg_min(requested_tools, outer_first) as requested_tools,
        arg_min(first_chunk_ms, outer_first) as first_chunk_ms,
        arg_min(instruction_fingerprint, outer_first) as instruction_fingerprint,
        arg_min(tools_fingerprint, outer_first) as tools_fingerprint,
        bool_or(status = 'refused') as is_refused
    from ranked
    group by call_id
    -- A wrapper with no call inside is a callback's reply, or a call that a limit refused.
    having bool_or(role = 'model')
),

own_calls as (
    select trace_id, host_span_id, started_at, ended_at
    from own_spans
    where role = 'pass' or (role = 'check' and model is not null)
),

-- The host's current span is the call's wrapper, or the parent of every call by that agent.
seen_by_connector as (
    select merged.call_id
    from (
        select call_id, trace_id, started_at, unnest([span_id, parent_span_id]) as host_span_id
        from merged
        semi join own_turns using (trace_id)
    ) as merged
    asof join own_calls
        on
            own_calls.trace_id = merged.trace_id
            and own_calls.host_span_id = merged.host_span_id
            and own_calls.started_at <= merged.started_at
    where merged.started_at <= own_calls.ended_at
    union all
    select merged.call_id
    from merged
    join own_spans as own on own.trace_id = merged.trace_id and own.host_span_id = merged.span_id
    where own.role = 'pass'
)

select * from merged anti join seen_by_connector using (call_id)
