-- One row per trace in which more than one instrumentor recorded model calls.
select trace
from trace_spans
where role = 'model'
group by trace
having min(scope_name) <> max(scope_name)
