-- One row per model span that repeats another instrumentor's, and was not made its child.
--
-- Provider clients trace themselves, and not every instrumentor makes its own span current. The
-- copy starts within the other's time, and has its response id, or its usage, or failed as it did.
with calls as materialized (
    select
        id, parent_id, started_at, ended_at, role, scope_name, response_id,
        -- Within one service, so that both times are from one clock.
        unnest([
            if(response_id is null, null, hash(trace, text_key(service), text_key(response_id))),
            case
                when input_tokens is not null
                    then hash(trace, text_key(service), input_tokens, output_tokens)
                when status = 'error'
                    then hash(trace, text_key(service), text_key(model), status)
            end
        ]) as likeness
    from trace_spans
    semi join twice_traced using (trace)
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
