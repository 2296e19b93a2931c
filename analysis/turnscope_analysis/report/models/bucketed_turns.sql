-- One row per turn that began in a bucket.
select
    period, bucket, turn_id, is_open, outcome, is_runaway, pass_count, terminal_passes,
    history_growth, input_tokens, cached_input_tokens, duration_ms, cost_usd, unpriced_passes,
    partly_priced_passes
from picked_turns
asof join buckets on started_at >= since
where started_at < until
