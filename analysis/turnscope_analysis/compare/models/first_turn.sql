-- One row: where the store's record begins.
select first_at as started_at from ({believed_extent: turns})
