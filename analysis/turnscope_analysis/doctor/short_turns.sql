-- Turns that are known to lack model calls. This is a warning beside totals, and no finding.
select service, count(*) as count, min(started_at) as first_at, max(started_at) as last_at
from turns
where
    started_at >= $since and started_at < $until and (is_incomplete or not is_open)
    and ($agent::varchar is null or agent = $agent)
    and source not in ('turnscope', 'chatomon')
    and (is_incomplete or (pass_count is null and input_tokens is null))
group by all
