-- One row per span, in their order. These columns are added to the spans, to make `trace_spans`.
select
    trace,
    span_key(trace, span_id) as id,
    span_key(trace, parent_span_id) as parent_id,
    end_of(started_at, duration_ms) as ended_at
from (select *, text_key(trace_id) as trace from given_spans)
