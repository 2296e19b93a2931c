-- One row per value that the two sides are grouped by, the most expensive first.
select key[1] as value, count(distinct side) = 2 as is_on_both_sides
from (select {key} as key, side, cost_usd from sided_turns where not is_open)
group by key
order by sum(cost_usd) desc nulls last, value
