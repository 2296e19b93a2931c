-- One row: the time up to which an absence of turns means something.
-- A store that has had nothing at all for two days is taken to be an archive, not an outage.
select if(max(last_at) > $now - interval 2 day, $now, max(last_at)) as horizon
from hours
