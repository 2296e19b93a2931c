-- One row: the first time at which the clock alone, with no new turn, could change the incidents.
with moments as (
    -- Each finished hour is evidence about traffic, until the store is taken to be an archive.
    select date_trunc('hour', $now) + interval 1 hour as moment
    from hourly_sums
    having max(last_at) > $now - interval 2 day
    union all
    select max(last_at) + interval 2 day from hours
    union all
    select valid_until from findings
)

select min(moment) as valid_until from moments where moment > $now
