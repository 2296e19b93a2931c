-- Turns that asked for tools and recorded none. A paused turn has yet to run them.
select service, count(*) as count, 'turn ' || arg_max(turn_id, started_at) as example
from turns
where started_at >= $since and started_at < $until and tool_call_count is null and not is_open and outcome <> 'paused'
group by all
