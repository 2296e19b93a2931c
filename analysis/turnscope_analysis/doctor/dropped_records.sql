-- Spans that a connector had to drop, as it said on a later span.
select service, cast(sum(dropped_spans) as bigint) as count
from spans
where started_at >= $since and started_at < $until and dropped_spans > 0
group by all
