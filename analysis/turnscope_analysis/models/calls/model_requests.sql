-- One row per pass, whoever recorded it, as far as its model call shows.
with retries as (
    select
        call_id as id,
        count(*) filter (where role = 'model') as earlier_calls,
        count(*) filter (where role = 'request' and status = 'error') as failed_requests,
        sum(duration_ms) filter (where role = 'request' and status = 'error') as failed_ms,
        -- Later requests under the same span are the app's, such as saving the event.
        arg_min(duration_ms, (started_at, id)) filter (where role = 'request' and status = 'ok')
            as answered_ms
    from call_parts
    group by call_id
)

select
    id, turn, span_id, agent, started_at, ended_at, status, error_type, provider, model,
    finish_reason, input_tokens, cached_input_tokens, cache_write_tokens, output_tokens,
    thinking_tokens, search_queries, history_length, requested_tools, first_chunk_ms,
    instruction_fingerprint, tools_fingerprint, attempts, model_latency_ms, provider_latency_ms,
    callback_ms,
    true as is_own
from own_spans
where role = 'pass'

union all by name

select
    model_calls.*,
    greatest(earlier_calls + 1, failed_requests + (answered_ms is not null)::int) as attempts,
    known_sum(failed_ms, answered_ms) as provider_latency_ms,
    false as is_own
from model_calls
left join retries using (id)
