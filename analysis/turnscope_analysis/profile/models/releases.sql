-- One row per release of a service, the latest to appear first.
select service, release
from picked_turns
where release is not null
group by all
order by {first_seen_at} desc, release
