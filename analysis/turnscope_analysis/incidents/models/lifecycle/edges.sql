-- One row per moment at which an incident's turns went from bad to good or back, known so far only
-- to be near `near_at`. The turns from `since` up to `until` lie on its two sides.
with bounded as (
    select
        incident_id,
        scope,
        metric,
        has_recovered is not null as is_change,
        not is_ongoing and has_recovered is not false as has_ended,
        -- The hour in which a change began may have good turns too.
        to_hours((is_change and last_hour > coalesce(until_at, first_hour))::int) as margin,
        if(changed_at is null and not is_cut, started_at + margin, started_at) as began_at,
        ended_at,
        from_at,
        until_at,
        lead(started_at) over (partition by identity_keys[1] order by started_at) as next_at,
        is_change and metric <> 'traffic'
            or turn_count >= 3 and incident_id in (select incident_id from folded_turns) as is_judged
    from findings
    left join lulls using (incident_id)
)

select incident_id, scope, metric, is_change, unnest(edges, recursive := true)
from (
    select
        *,
        list_filter([
            {
                'edge': 'end', 'near_at': if(has_ended, ended_at, null),
                'since': coalesce(until_at + margin, began_at), 'until': next_at
            },
            {'edge': 'lull', 'near_at': from_at, 'since': began_at, 'until': until_at},
            {
                'edge': 'return', 'near_at': until_at,
                'since': from_at + interval 1 microsecond, 'until': ended_at + interval 1 microsecond
            }
        ], lambda each: each.near_at is not null) as edges
    from bounded
    where is_judged
)
