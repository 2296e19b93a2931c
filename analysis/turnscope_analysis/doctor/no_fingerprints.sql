-- Turns whose tool calls cannot be compared.
select service, count(*) as count, 'turn ' || arg_max(turn_id, started_at) as example
from turns
where started_at >= $since and started_at < $until and not is_progress_visible and tool_call_count > 1
group by all
