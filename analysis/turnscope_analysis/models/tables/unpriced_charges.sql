-- One row per model request that reported usage, or that the connector saw outside passes.
with requests as (
    select *, true as is_billed from own_charges
    union all by name
    select
        turn, span_id, 'pass' as purpose, agent, provider, model, started_at, input_tokens,
        cached_input_tokens, cache_write_tokens, output_tokens, thinking_tokens, search_queries,
        columns(billing_details())
    from model_requests
    union all by name
    select * from further_requests
    union all by name
    select * exclude (id) from framework_charges
)

select requests.*, trace_id, turn_id, service, environment, release
from requests
join turn_heads using (turn)
where coalesce(input_tokens, output_tokens, reported_cost_usd) is not null or is_billed
