-- One row per incident: whether it has recovered, and whether it is a return of an earlier one.
with recovered as (
    select
        incident_id,
        identity_keys[1] as identity_key,
        kind,
        cause,
        started_at,
        has_recovered is not null as is_change,
        if(not is_ongoing and has_recovered is not false and exists (
            from all_hours
            where all_hours.service is not distinct from findings.service
                and coalesce(all_hours.scope = findings.scope, true)
                and all_hours.last_at > findings.ended_at
        ), ended_at, null) as recovered_at
    from findings
)

select
    incident_id,
    is_change,
    recovered_at,
    null::varchar as recovery_release,
    null::double as saved_usd_per_day,
    null::timestamp as shown_since,
    null::timestamp as lull_began_at,
    null::timestamp as came_back_at,
    arg_min(incident_id, started_at) filter (recovered_at is not null) over earlier as first_id
from recovered
window earlier as (
    partition by identity_key, kind, cause order by started_at
    rows between unbounded preceding and 1 preceding
)
