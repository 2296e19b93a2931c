-- One row: the time that the store's turns cover.
select count(*) as turns, min(started_at) as first_at, max(started_at) as last_at
from turns
