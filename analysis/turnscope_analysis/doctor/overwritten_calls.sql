-- An app's spans that LiteLLM wrote over, with no other record of the calls beneath them.
select spans.service, count(*) as count, 'turn ' || arg_max(passes.turn_id, spans.started_at) as example
from spans
join (from passes where started_at >= $since and started_at < $until) as passes
    using (trace_id, span_id)
where spans.started_at >= $since and spans.started_at < $until
    and dialect = 'litellm' and hides_calls
group by all
