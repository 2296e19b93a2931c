-- Which tools fail, and which are slow?
select
    service,
    tool,
    count(*) as calls,
    avg((status in ('error', 'timeout'))::int) as failed_share,
    mode(error_type) as usual_error,
    quantile_cont(duration_ms, 0.95) as p95_ms
from tool_calls
group by service, tool
order by failed_share desc nulls last, p95_ms desc
