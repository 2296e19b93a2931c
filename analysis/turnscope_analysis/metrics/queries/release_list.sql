-- One row per release of a service, with the one before it: the 200 latest.
select
    service,
    release,
    count(*) as turns,
    {first_seen_at} as first_at,
    lag(release) over (partition by service order by first_at, release) as previous
from picked_turns
where release is not null
group by service, release
order by first_at desc, release desc
limit 200
