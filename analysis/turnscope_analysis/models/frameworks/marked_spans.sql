-- One row per span that may say how a framework's turn ended. Most spans do not.
select
    id,
    if(role = 'step', name, null) as step_name,
    role, dialect, turn_id, outcome, error_type, step_limit, verdict
from trace_spans
where
    outcome is not null
    or error_type is not null
    or step_limit is not null
    or role = 'step'
    or dialect = 'chatomon'
