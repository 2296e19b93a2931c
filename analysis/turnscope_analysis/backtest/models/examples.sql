-- One row per stopped turn to look at: up to five good answers that are lost, and five others.
select
    turn_id, started_at, service, agent, outcome, is_runaway, guard, pass_count, kept_passes, saved_usd
from (select *, outcome = 'answered' and not is_runaway as is_healthy from trial_turns)
where guard is not null
qualify row_number() over (partition by is_healthy order by saved_usd desc nulls last, turn_id) <= 5
order by is_healthy desc, saved_usd desc nulls last, turn_id
