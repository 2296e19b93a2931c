-- One row per model call that shows its attempts: as spans side by side, or as HTTP requests.
with parts as (
    select
        part.call_id,
        part.role,
        part.status,
        part.started_at,
        part.duration_ms
    from turn_members as part
    join model_calls using (call_id)
    where
        (part.role = 'model' and part.depth = innermost.depth and part.id <> innermost.id)
        or (part.role = 'request' and part.depth = innermost.depth + 1)
),

counted as (
    select
        call_id,
        count(*) filter (where role = 'model') as earlier_calls,
        count(*) filter (where role = 'request' and status = 'error') as failed_requests,
        sum(duration_ms) filter (where role = 'request' and status = 'error') as failed_ms,
        -- Later requests under the same span are the app's, such as saving the event.
        arg_min(duration_ms, (started_at, duration_ms))
            filter (where role = 'request' and status = 'ok') as answered_ms
    from parts
    group by call_id
)

select
    call_id,
    greatest(earlier_calls + 1, failed_requests + (answered_ms is not null)::int) as attempts,
    coalesce(failed_ms + answered_ms, failed_ms, answered_ms) as provider_latency_ms
from counted
