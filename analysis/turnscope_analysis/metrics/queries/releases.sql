-- One row per release that took over in the range: the 12 latest.
with newcomers as (
    select service, release, min(started_at) as first_at
    from turns
    -- Without the week before, every release would seem new at the start of the range.
    where started_at
            >= coalesce($since::timestamp - interval 7 day, $believed_since::timestamp, '-infinity')
        and started_at
            < coalesce($until::timestamp, $believed_until::timestamp + interval 1 day, 'infinity')
        and (started_at < $since::timestamp or {is_picked})
        and release is not null
    group by service, environment, release
    qualify first_at > min(first_at) over (partition by service, environment)
)

select service, release, min(first_at) as first_at
from newcomers
where $since::timestamp is null or first_at >= $since::timestamp
group by all
order by first_at desc
limit 12
