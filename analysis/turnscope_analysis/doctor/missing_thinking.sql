-- Passes that ADK recorded as `call_llm` alone, without the response that holds the whole usage.
select service, count(*) as count, 'turn ' || arg_max(turn_id, started_at) as example
from passes
semi join (
    select trace_id, span_id
    from spans
    where started_at >= $since and started_at < $until and role = 'model_wrapper' and may_be_call
) using (trace_id, span_id)
anti join (
    select trace_id, parent_span_id as span_id
    from spans
    where started_at >= $since and started_at < $until and role = 'model'
) using (trace_id, span_id)
where
    started_at >= $since and started_at < $until
    and input_tokens is not null and history_length is null and thinking_tokens is null
group by all
