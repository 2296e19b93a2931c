-- One row: where the store's record begins.
select min(started_at) as started_at from turns
