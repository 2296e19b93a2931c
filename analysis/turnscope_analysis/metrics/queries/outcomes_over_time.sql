-- One row per period and outcome.
select time_bucket($step, started_at, $shift::interval) as period, outcome, count(*) as turns
from picked_turns
group by all
order by all
