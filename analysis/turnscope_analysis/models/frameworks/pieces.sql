-- One row per piece of a trace that holds a call, or is an agent's whole run.
select
    trace_id,
    piece,
    bool_and(is_fragment) as is_fragment,
    min(missing_span_id) as missing_span_id,
    min(started_at) as started_at,
    max(ended_at) as ended_at,
    arg_min(session_id, (started_at, depth, span_id)) as session_id,
    bool_or(depth = 0 and coalesce(is_nested, false)) as is_nested,
    count(*) filter (where role in ('model', 'tool')) > 0 as has_calls,
    bool_or(role = 'run' and dialect = 'adk') as is_adk_run
from members
group by trace_id, piece
having has_calls or (not bool_and(is_fragment) and bool_or(role in ('run', 'agent')))
    or bool_or(role in ('agent', 'model_wrapper'))
