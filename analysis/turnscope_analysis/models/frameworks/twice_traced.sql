-- One row per trace in which more than one instrumentor recorded model calls.
select hash(trace_id) as trace
from trace_spans
where role = 'model'
group by trace
having min(hash(scope_name)) <> max(hash(scope_name))
