-- One row per span of the connector.
select
    * exclude (
        name, kind, status_code, status_message, scope_name, scope_version, dropped_attributes,
        dialect, response_id, is_nested, step_limit, dropped_spans, host_span_id
    ),
    span_key(trace_id, span_id) as id,
    span_key(trace_id, parent_span_id) as parent_id,
    span_key(trace_id, host_span_id) as host_id,
    hash(trace_id, turn_id, 'turn') as turn,
    end_of(started_at, duration_ms) as ended_at
from trace_spans
where dialect = 'turnscope' and turn_id is not null
