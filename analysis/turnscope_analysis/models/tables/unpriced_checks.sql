-- One row per verdict of a guard, without its cost.
select own.*, own.check_name as name, pass.pass_index
from own_spans as own
left join model_requests as pass
    on
        pass.trace_id = own.trace_id
        and pass.turn_id = own.turn_id
        and pass.span_id = own.parent_span_id
where own.role = 'check'
