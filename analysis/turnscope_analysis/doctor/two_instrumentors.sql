-- Passes from different instrumentors with the same usage, one within the other's time.
with recorded as (
    select
        passes.service,
        passes.turn_id,
        passes.started_at,
        epoch_us(passes.started_at) + passes.model_latency_ms * 1000 as ended_us,
        spans.scope_name,
        trace_id,
        passes.agent,
        lag(struct_pack(spans.scope_name, ended_us := ended_us, trace_id, passes.agent)) over (
            partition by passes.service, passes.input_tokens, passes.output_tokens
            order by passes.started_at, ended_us desc
        ) as earlier
    from passes
    join spans using (trace_id, span_id)
    where passes.started_at >= $since and passes.started_at < $until and passes.input_tokens > 0
        and spans.started_at >= $since and spans.started_at < $until
)

select
    service,
    earlier.scope_name || ' and ' || scope_name as detail,
    count(*) as count,
    min(started_at) as first_at,
    max(started_at) as last_at,
    'turn ' || arg_max(turn_id, started_at) as example
from recorded
where earlier.scope_name <> scope_name and earlier.ended_us >= ended_us
    -- Two agents in their own traces may happen to use as much. A client's copy has no agent.
    and (earlier.trace_id = trace_id or agent is null or earlier.agent is null)
group by all
