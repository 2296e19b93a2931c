-- One row per model request that reported usage, priced. Its twin is `Rate.cost`.
with rated as (
    select
        charge.*,
        greatest(
            coalesce(input_tokens, 0)
            - coalesce(cached_input_tokens, 0)
            - coalesce(cache_write_tokens, 0),
            0
        ) * rate.input / 1e6 as uncached_input_cost_usd,
        coalesce(cached_input_tokens, 0) * rate.cached_input / 1e6 as cached_input_cost_usd,
        coalesce(cache_write_tokens, 0) * rate.cache_write / 1e6 as cache_write_cost_usd,
        coalesce(output_tokens, 0) * rate.output / 1e6 as output_cost_usd,
        (coalesce(search_queries * rate.search, 0) + rate.request) / 1e3 as fee_usd,
        rate.input is not null and (
            input_tokens is null
            or output_tokens is null
            or (coalesce(search_queries, 0) > 0 and rate.search is null)
        ) as is_partly_priced
    from unpriced_charges as charge
    left join rates as rate
        on
            rate.provider is not distinct from charge.provider
            and rate.model = charge.model
            and rate.day = cast(charge.started_at as date)
            and charge.started_at >= rate.starts_at
            and charge.started_at < rate.ends_at
            and coalesce(charge.input_tokens, 0) >= rate.min_input_tokens
            and coalesce(charge.input_tokens, 0) < rate.max_input_tokens
)

select
    *,
    uncached_input_cost_usd + cached_input_cost_usd + cache_write_cost_usd + output_cost_usd
    + fee_usd as cost_usd,
    $price_table as price_table
from rated
