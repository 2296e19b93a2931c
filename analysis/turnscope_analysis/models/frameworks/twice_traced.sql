-- One row per trace in which a call may have been recorded twice, by two instrumentors or by one.
select trace
from trace_spans
where role = 'model' or role = 'tool' or may_be_call
group by trace, role is not distinct from 'tool'
having min(scope_name) <> max(scope_name) or count(response_id) > count(distinct response_id)
