-- Spans with token counts and no model, in traces where nothing was counted.
select
    service,
    count(*) as count,
    mode(name) as detail,
    'trace ' || arg_max(trace_id, started_at) as example
from spans
anti join (
    from charges
    where started_at >= $since - interval 1 day and started_at < $until + interval 1 day
) using (trace_id)
where
    started_at >= $since and started_at < $until
    and coalesce(role, 'step') = 'step' and model is null and input_tokens > 0
group by all
