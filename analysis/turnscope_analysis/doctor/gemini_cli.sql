-- Spans of Gemini CLI.
select service, count(*) as count, 'trace ' || arg_max(trace_id, started_at) as example
from spans
where started_at >= $since and started_at < $until and 'gemini-cli' in (service, scope_name, agent)
group by all
