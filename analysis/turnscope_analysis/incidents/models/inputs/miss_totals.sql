-- One row per key, side, agent, reason and mistake for which the cache missed.
with {copies}

select
    key, side, service, agent,
    cache_miss_reason as reason,
    cache_miss_mistake as mistake,
    sum(weight) as passes,
    sum(weight * cache_miss_tokens) as tokens
from ({cache_misses})
join (select distinct key, side, stratum, weight from sampled_turns) using (stratum)
where cache_miss_reason is not null
group by all
order by all
