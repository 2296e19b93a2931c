-- One row per group of the period's turns. Turns that lack a value form a group, so costs add up.
select
    key,
    {turn_measures},
    sum(turn.cost_usd) / nullif(sum(sum(turn.cost_usd)) over (), 0) as share_of_cost,
    sum(input_tokens) as input_tokens,
    sum(output_tokens) as output_tokens,
    sum(turn.unpriced_passes) as unpriced_passes
from picked_turns as turn
group by key
order by cost_usd desc nulls last, turns desc, key
