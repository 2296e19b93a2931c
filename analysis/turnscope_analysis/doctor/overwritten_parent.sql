-- An app's spans that LiteLLM wrote over, whose calls were read from the raw requests beneath.
select service, count(*) as count, 'trace ' || arg_max(trace_id, started_at) as example
from spans
anti join (from passes where started_at >= $since and started_at < $until) using (trace_id, span_id)
where started_at >= $since and started_at < $until and dialect = 'litellm' and hides_calls
group by all
