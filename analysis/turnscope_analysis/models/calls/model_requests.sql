-- One row per pass, whoever recorded it, as far as its model call shows.
with retries as (
    select
        call_id as id,
        count(*) filter (where role = 'model') as earlier_calls,
        count(*) filter (where role = 'request' and status = 'error') as failed_requests,
        sum_ms(if(role = 'request' and status = 'error', duration_ms, null)) as failed_ms,
        -- Later requests under the same span are the app's, such as saving the event.
        arg_min(duration_ms, (started_at, id)) filter (where role = 'request' and status = 'ok')
            as answered_ms
    from call_parts
    group by call_id
),

framework_calls as (
    select
        id, turn, is_in_tool, scope_id, parent_id, span_id, agent, started_at, ended_at, status,
        error_type, provider, model, finish_reason, input_tokens, cached_input_tokens,
        cache_write_tokens, output_tokens, thinking_tokens, search_queries, requested_tools,
        columns(pass_measures()), columns(billing_details())
    from turn_members
    anti join nested_calls using (call_id)
    anti join hidden_calls using (call_id)
    where role = 'model'

    union all by name

    select
        merged_calls.* exclude (
            innermost_id, innermost_has_usage, innermost_input_tokens, innermost_depth
        ),
        greatest(earlier_calls + 1, failed_requests + (answered_ms is not null)::int) as attempts,
        known_sum(failed_ms, answered_ms) as provider_latency_ms
    from merged_calls
    left join retries using (id)
)

select
    id, turn, span_id, agent, started_at, ended_at, status, error_type, provider, model,
    finish_reason, input_tokens, cached_input_tokens, cache_write_tokens, output_tokens,
    thinking_tokens, search_queries, requested_tools, attempts, model_latency_ms,
    provider_latency_ms,
    columns(pass_measures()), columns(billing_details()),
    true as is_own
from own_spans
where role = 'pass'

union all by name

select
    framework_calls.* replace (if(is_answer, 0, requested_tools) as requested_tools),
    false as is_own
from framework_calls
-- LangChain takes a structured answer as a tool call, which only the step around it tells apart.
left join (
    select id as parent_id, true as is_answer
    from marked_spans
    where role = 'step' and outcome = 'answered'
) using (parent_id)
