-- One row per turn that is looping and still running: the 20 dearest, and how many there are.
select *, count(*) over () as matches
from picked_turns
where is_runaway and outcome = 'running'
order by cost_usd desc nulls last, pass_count desc, turn_id
limit 20
