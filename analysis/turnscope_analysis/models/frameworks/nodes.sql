-- One row per framework span, numbered, with its parent's number.
with numbered as materialized (
    select
        row_number() over () as id,
        * exclude (started_at),
        started_at,
        started_at + to_microseconds(cast(duration_ms * 1000 as bigint)) as ended_at
    from (
        select
            trace_id, span_id, parent_span_id, kind, started_at, duration_ms, status_code,
            role, dialect, service, environment, release, session_id, user_id, labels, agent,
            status, error_type, outcome, is_nested, step_limit,
            provider, model, finish_reason, input_tokens, cached_input_tokens, cache_write_tokens,
            output_tokens, thinking_tokens, search_queries, history_length, requested_tools,
            first_chunk_ms, instruction_fingerprint, tools_fingerprint,
            tool, tool_call_id, args_fingerprint, result_fingerprint
        from trace_spans
        where dialect is distinct from 'turnscope'
    )
)

select child.*, parent.id as parent_id
from numbered as child
left join numbered as parent
    on parent.trace_id = child.trace_id and parent.span_id = child.parent_span_id
