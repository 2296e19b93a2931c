-- One row per incident, muted or not, with its status. Muted ones are grouped and ranked apart.
-- Every reader runs this, since a decision or the clock may have changed it.
with decided as (
    select
        found.* exclude (muted_until, mute_reason),
        coalesce(state.status, if(recovered_at is null, 'open', 'resolved')) as status,
        incident_id = group_id as is_first_lead,  -- before any mute
        status_note,
        decided_at,
        reopened_because,
        acknowledged_at,
        acknowledged_by,
        if(state.status is null, recovered_at, resolved_at) as resolved_at,
        resolved_by,
        muted_at is not null or is_muted_by_settings and is_unmuted is not true as is_muted,
        muted_at,
        muted_by,
        if(muted_at is null, found.muted_until, state.muted_until) as muted_until,
        if(muted_at is null, found.mute_reason, state.mute_reason) as mute_reason
    from stored_findings as found
    left join ({states}) as state using (incident_id)
),

groups as (
    select
        group_id,
        is_muted,
        arg_min(incident_id, rank) as lead_id,
        min(rank) as lead_rank,
        bool_and(is_traffic) as is_traffic_group,
        round(sum(excess_cost_usd), 9) as group_excess_usd
    from decided
    group by group_id, is_muted
)

select decided.* replace (
    lead_id as group_id,
    row_number() over (
        partition by is_muted
        order by is_traffic_group, group_excess_usd desc nulls last, lead_rank, decided.rank
    ) as rank
)
from decided
join groups using (group_id, is_muted)
order by is_muted, is_traffic_group, group_excess_usd desc nulls last, lead_rank, decided.rank
