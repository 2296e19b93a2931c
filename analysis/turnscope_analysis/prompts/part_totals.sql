-- One row per group, part and tool.
with by_label as (
    select
        {groups} label, prompt_tools,
        -- Declarations are cached in their order, so passes are summed by how far the cache reached.
        if(label = 'tools', cached_tokens / tokens, 0) as reach,
        sum({weight}) as passes,
        sum(if(new_tokens > 0, {weight}, 0)) as new_passes,
        sum(tokens * {weight}) as all_tokens,
        sum(cached_tokens * {weight}) as all_cached,
        sum(new_tokens * {weight}) as new_tokens,
        sum(if(label = 'tools', tokens, cached_tokens) * cached_rate * {weight}) as cached_usd,
        sum(if(label = 'tools', tokens, tokens - cached_tokens) * full_rate * {weight}) as full_usd,
        sum(if(full_rate is null, tokens * {weight}, 0)) as unpriced_tokens
    from shares
    group by all
),

named as (
    select
        *,
        coalesce(after - before, 1) as share,
        if(label = 'tools', least(greatest(reach - coalesce(before, 0), 0), share), 1)
            as cached_share,
        if(label = 'tools', share - cached_share, 1) as full_share
    from by_label
    {declared}
)

select
    {groups}
    {part} as part,
    coalesce(declared_tool, {tool}) as name,
    sum(passes)::bigint as passes,
    sum(all_tokens * share) as tokens,
    sum(if(label = 'tools', all_tokens * cached_share, all_cached)) as cached_tokens,
    sum(new_tokens) as new_tokens,
    sum(new_passes)::bigint as new_passes,
    sum(cached_usd * cached_share + full_usd * full_share) as cost_usd,
    sum(cached_usd * cached_share) as cached_cost_usd,
    sum(unpriced_tokens * share) as unpriced_tokens
from named
group by all
