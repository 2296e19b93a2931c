-- One row per pass, part and tool.
with named as (
    select
        turn_id, {pass_columns}, lane, place, is_measured, input_tokens, full_rate, cached_rate,
        {part} as part,
        coalesce(declared_tool, {tool}) as name,
        tokens * coalesce(after - before, 1) as size,
        least(greatest(cached_tokens - tokens * coalesce(before, 0), 0), size) as cached,
        new_tokens
    from shares
    {declared}
),

summed as (
    select
        * exclude (size, cached, new_tokens),
        sum(size - cached) as uncached, sum(cached) as cached, sum(new_tokens) as new
    from named
    group by all
),

-- Rounding the running totals gives whole numbers that add up. The odd constant breaks ties, which
-- would otherwise fall by the last digit of a sum.
rounded as (
    select
        *,
        floor(sum(cached) over through + 0.50012)
        - floor(coalesce(sum(cached) over earlier, 0) + 0.50012) as whole_cached,
        floor(sum(uncached) over through + 0.50012)
        - floor(coalesce(sum(uncached) over earlier, 0) + 0.50012) as whole_uncached
    from summed
    window
        pass as (partition by lane, place order by part not in ('instruction', 'tools'), part, name),
        through as (pass rows unbounded preceding),
        earlier as (pass rows between unbounded preceding and 1 preceding)
)

select
    turn_id, {pass_columns}, part, name,
    (whole_cached + whole_uncached)::bigint as tokens,
    whole_cached::bigint as cached_tokens,
    if(new > cached + uncached - 1e-6, tokens, least(round(new), tokens))::bigint as new_tokens,
    whole_cached * cached_rate + whole_uncached * full_rate as cost_usd,
    whole_cached * cached_rate as cached_cost_usd,
    if(part = 'unknown', null, if(is_measured, 'sizes', 'rise')) as measured_by,
    tokens < input_tokens as is_estimate
from rounded
where whole_cached + whole_uncached > 0
