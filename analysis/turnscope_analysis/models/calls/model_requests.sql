-- One row per pass, whoever recorded it, before its tools are known.
with recorded as (
    select
        trace_id, turn_id, span_id, agent, started_at, ended_at, status, error_type,
        provider, model, finish_reason, input_tokens, cached_input_tokens, cache_write_tokens,
        output_tokens, thinking_tokens, search_queries, history_length, requested_tools,
        first_chunk_ms, instruction_fingerprint, tools_fingerprint,
        attempts, model_latency_ms, provider_latency_ms, callback_ms,
        true as is_own
    from own_spans
    where role = 'pass'

    union all by name

    select
        model_calls.* exclude (innermost, is_refused),
        innermost.ended_at as ended_at,
        if(is_refused, 'refused', innermost.status) as status,
        innermost.error_type as error_type,
        model_retries.attempts,
        model_retries.provider_latency_ms,
        false as is_own
    from model_calls
    left join model_retries using (call_id)
)

select
    *,
    row_number() over (partition by trace_id, turn_id order by started_at, span_id) as pass_index
from recorded
