-- One row per span that may hold what a call sent and got: the call's own span, a framework's
-- wrapper around it, and a framework's record of it inside. The connector's turn counts as a call.
with trace as (
    select span_id, parent_span_id, role, turn_id, started_at, attributes, events, status_message
    from spans
    where trace_id = $trace_id and started_at between $first_at and $last_at
),

calls as (
    select if(role = 'turn', turn_id, span_id) as call_id, span_id, parent_span_id, role
    from trace
    where list_contains($call_ids, call_id)
)

select call_id, trace.attributes, trace.events, trace.status_message
from calls
join trace
    on trace.span_id = calls.span_id
    or calls.role = 'model' and trace.role = 'model_wrapper' and trace.span_id = calls.parent_span_id
    or calls.role = 'model_wrapper' and trace.role = 'model' and trace.parent_span_id = calls.span_id
order by trace.started_at
