-- ADK's wrappers that carry usage and hold no model span.
select service, count(*) as count, 'trace ' || arg_max(trace_id, started_at) as example
from spans as wrapper
anti join (
    select trace_id, parent_span_id as span_id from spans
    where started_at >= $since and started_at < $until and role = 'model'
) using (trace_id, span_id)
anti join (select trace_id, span_id from passes where started_at >= $since and started_at < $until) using (trace_id, span_id)
anti join (select trace_id from turns where source = 'turnscope') using (trace_id)
where started_at >= $since and started_at < $until and role = 'model_wrapper' and input_tokens > 0
group by all
