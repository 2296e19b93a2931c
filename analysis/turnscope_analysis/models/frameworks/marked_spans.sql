-- One row per span that may say how a framework's turn ended. Most spans do not.
select
    id,
    -- It names a turn that has no agent, so it must not differ for each run or each prompt.
    if(
        role = 'step' and regexp_full_match(name, '[^ ?!,]+( [^ ?!,]+){0,4}')
        and not contains(name, '[removed]'),
        regexp_replace(name, '[_ -]?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}', ''),
        null
    ) as step_name,
    role, status, is_nested, dialect, turn_id, outcome, error_type, step_limit, verdict
from trace_spans
where
    outcome is not null
    or error_type is not null
    or step_limit is not null
    or role = 'step'
    or (role = 'tool' and status = 'error')
    or dialect = 'chatomon'
