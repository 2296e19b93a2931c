-- One row per model: how long its calls take.
select
    model,
    count(*) as passes,
    count(*) filter (where status = 'error') as errors,
    sum(attempts - 1) as retries,
    quantile_cont(model_latency_ms, 0.5) as median_ms,
    quantile_cont(model_latency_ms, 0.95) as p95_ms,
    quantile_cont(first_chunk_ms, 0.5) as first_chunk_ms
from picked_passes
group by model
order by passes desc, model
limit 100
