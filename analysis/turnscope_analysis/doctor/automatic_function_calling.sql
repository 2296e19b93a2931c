-- Traces in which a model's client ran the tools itself, and one span stands for several requests.
with
in_period as not materialized (
    from spans where started_at >= $since and started_at < $until
),

signs as (
    select service, trace_id, started_at from in_period where hides_calls and dialect <> 'litellm'
    union all
    -- A tool ran inside the call that gave the answer. Gemini under ADK always says `stop`.
    select tool.service, trace_id, tool.started_at
    from in_period as tool
    join (
        select trace_id, span_id as parent_span_id
        from passes
        where started_at >= $since and started_at < $until and finish_reason in ('stop', 'end_turn')
    ) using (trace_id, parent_span_id)
    where tool.role = 'tool' and tool.dialect not in ('adk', 'turnscope')
)

select
    service,
    count(distinct trace_id) as count,
    'trace ' || arg_max(trace_id, started_at) as example
from signs
-- The connector sees each request of Google's client.
anti join (select trace_id from in_period where role = 'charge') using (trace_id)
group by all
