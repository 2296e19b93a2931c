-- One row per service and hour whose turns cost enough to be part of a burst. Most stores have none.
-- The minutes of a burst's window lie in at most two hours, so one of them holds at least half.
select service, environment, hour, least(max(spent_until), hour + interval 30 day) as spent_until
from (select *, hour as started_at from hourly_sums)
where {is_wanted}
group by service, environment, hour
having sum(spent_usd) >= $spend_usd_per_minute * $spend_minutes / 2
