-- One row per model request that reported usage.
with requests as (
    select
        trace_id, turn_id, span_id, 'pass' as purpose, agent, provider, model, started_at,
        input_tokens, cached_input_tokens, cache_write_tokens, output_tokens, thinking_tokens,
        search_queries
    from model_requests

    union all

    select
        trace_id, turn_id, if(role = 'attempt', parent_span_id, span_id), role, agent, provider,
        model, started_at, input_tokens, cached_input_tokens, cache_write_tokens, output_tokens,
        thinking_tokens, search_queries
    from own_spans
    where role in ('attempt', 'check')

    union all

    -- Earlier calls beside the one that answered, such as drafts that a guardrail sent back.
    select
        part.trace_id, part.turn_id, call.span_id, 'attempt', part.agent, part.provider,
        part.model, part.started_at, part.input_tokens, part.cached_input_tokens,
        part.cache_write_tokens, part.output_tokens, part.thinking_tokens, part.search_queries
    from turn_members as part
    join model_calls as call using (call_id)
    where
        part.role = 'model'
        and part.depth = call.innermost.depth
        and part.id <> call.innermost.id
        and call.innermost.has_usage
)

select requests.*, service, environment, release
from requests
join turn_heads using (trace_id, turn_id)
where input_tokens is not null or output_tokens is not null
