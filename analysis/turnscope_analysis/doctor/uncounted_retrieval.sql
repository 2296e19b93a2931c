-- Embeddings and rerankers in traces where none was charged.
select
    service,
    coalesce(model, 'an unnamed model') as detail,
    count(*) as count,
    'trace ' || arg_max(trace_id, started_at) as example
from spans
anti join (
    from charges
    where
        started_at >= $since - interval 1 day and started_at < $until + interval 1 day
        and purpose not in ('pass', 'attempt', 'check', 'agent')
) using (trace_id)
where started_at >= $since and started_at < $until and role in ('embedding', 'reranker')
group by all
