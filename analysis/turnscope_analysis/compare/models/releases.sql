-- One row per release of a service, the latest to appear first.
select service, release, {first_seen_at} as first_seen_at
from picked_turns
where release is not null
group by service, release
order by first_seen_at desc, release
