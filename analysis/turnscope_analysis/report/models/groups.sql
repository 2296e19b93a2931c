-- One row per group of the period's turns. Turns that lack a value form a group, so costs add up.
select
    key,
    count(*) as turns,
    sum(turn.cost_usd) as cost_usd,
    sum(turn.cost_usd) / nullif(sum(sum(turn.cost_usd)) over (), 0) as share_of_cost,
    avg(turn.cost_usd) filter (where not is_open and turn.unpriced_passes = 0) as cost_per_turn_usd,
    avg(pass_count) filter (where not is_open) as passes_per_turn,
    sum(input_tokens) as input_tokens,
    sum(output_tokens) as output_tokens,
    count(*) filter (where is_runaway) as runaway_turns,
    sum(turn.unpriced_passes) as unpriced_passes
from (select {key} as key, * from picked_turns) as turn
group by key
order by cost_usd desc nulls last, turns desc, key
