-- One row: how many turns are on both sides.
select count(*) as turns from before_turns semi join after_turns using (turn_id, trace_id)
