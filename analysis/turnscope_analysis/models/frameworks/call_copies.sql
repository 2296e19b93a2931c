-- One row per model span that repeats another instrumentor's, and was not made its child.
--
-- Provider clients trace themselves, and not every instrumentor makes its own span current. The
-- copy starts within the other's time, and has its response id, or its usage, or failed as it did.
with calls as materialized (
    select
        span_key(trace_id, span_id) as id,
        span_key(trace_id, parent_span_id) as parent_id,
        started_at,
        end_of(started_at, duration_ms) as ended_at,
        role, scope_name, response_id,
        -- Within one service, so that both times are from one clock.
        unnest([
            if(response_id is null, null, hash(trace_id, service, response_id)),
            case
                when input_tokens is not null
                    then hash(trace_id, service, input_tokens, output_tokens)
                when status = 'error' then hash(trace_id, service, model, status)
            end
        ]) as likeness
    from trace_spans
    semi join twice_traced on trace = hash(trace_id)
    where is_model(role)
),

pairs as (
    select copy.id, original.id as original_id
    from calls as copy
    anti join calls as parent on parent.id = copy.parent_id
    join calls as original on original.likeness = copy.likeness
    where
        copy.role = 'model'
        and original.role = 'model'
        and original.scope_name <> copy.scope_name
        and copy.started_at > original.started_at
        and copy.started_at < original.ended_at
        and coalesce(copy.response_id = original.response_id, true)
    -- Parallel calls can be alike in all of that. They pair off in order.
    qualify
        dense_rank() over (partition by copy.likeness order by copy.started_at, copy.id)
        = dense_rank() over (partition by copy.likeness order by original.started_at, original.id)
)

select id, min(original_id) as original_id from pairs group by id
