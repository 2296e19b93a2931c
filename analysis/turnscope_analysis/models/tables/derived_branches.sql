-- One row per run of a guarded parallel branch.
select * from own_spans where role = 'branch'
