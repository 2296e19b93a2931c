-- Which turns cost the most?
select turn_id, started_at, service, agent, outcome, is_runaway, pass_count, cost_usd
from turns
where cost_usd is not null
order by cost_usd desc, started_at
limit 20
