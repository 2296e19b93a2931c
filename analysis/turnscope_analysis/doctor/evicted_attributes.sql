-- Spans that lost attributes to the sender's limit.
select
    service,
    count(*) as count,
    max(dropped_attributes) as detail,
    'trace ' || arg_max(trace_id, started_at) as example
from spans
where started_at >= $since and started_at < $until and dropped_attributes > 0
group by all
