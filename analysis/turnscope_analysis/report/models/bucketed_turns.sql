-- One row per turn that began in a bucket.
select
    period, bucket, is_open, outcome, is_runaway, pass_count, terminal_passes, history_growth,
    input_tokens, cached_input_tokens, duration_ms, cost_usd, is_priced, unpriced_passes,
    partly_priced_passes
from (
    from picked_turns
    -- The same weekday of four weeks is a sixth of their turns, and the join sorts all it gets.
    where list_contains($days::date[], started_at::date)
)
asof join buckets on started_at >= since
where started_at < until
