-- One row per incident that is not muted: grouped, ranked, and given a severity.
with silent as (
    select
        silences.*,
        'silence' as kind,
        'traffic' as metric,
        0 as value,
        0 as turn_count,
        started_at as first_hour,
        -- The hour in which turns came back is no part of it.
        date_trunc('hour', ended_at) - to_hours(if(resumed_at is null, 0, 1)) as last_hour,
        [turn_id] as example_turn_ids
    from silences
    join (
        select service, environment, started_at as last_at, max(turn_id) as turn_id
        from turns
        where started_at in (select last_at from silences)
            and {started_near: select last_at from silences}
        group by all
    ) as last_turns
        on last_turns.last_at = silences.last_at
            and last_turns.service is not distinct from silences.service
            and last_turns.environment is not distinct from silences.environment
),

found as materialized (
    select
        incident.*,
        coalesce(carriers, []) as carriers,
        coalesce(changes, []) as changes,
        release,
        coalesce(is_plain_traffic, false) as is_traffic,
        row_number() over (
            order by
                is_traffic,
                excess_cost_usd desc nulls last,
                -- Without dollars, a few finished loops come last, and a likely cause comes
                -- before its symptoms.
                metric in ('loop', 'long') and turn_count < 10 and running_turns = 0,
                list_position([
                    'silence', 'runaway_loop', 'failure_burst', 'tool_failure_burst',
                    'degraded_burst', 'block_burst', 'regeneration_burst', 'untrimmed_history'
                ], kind) nulls last,
                turn_count desc,
                incident_id
        ) as priority
    from (from change_findings union all by name from loop_findings union all by name from silent)
        as incident
    left join carriers using (incident_id)
    left join (
        select
            incident_id,
            list({'what': what, 'previous': previous, 'current': current, 'changed_at': changed_at}
                order by what <> 'release', changed_at, what) as changes,
            any_value(current) filter (what = 'release') as release
        from changes
        group by incident_id
    ) as changed on changed.incident_id = incident.incident_id and cause is distinct from 'traffic'
    where not exists (
        from mutes
        where (mutes.kind is null or mutes.kind = incident.kind)
            and (mutes.cause is null or mutes.cause = incident.cause)
            and (mutes.service is null or incident.service glob mutes.service)
            and (mutes.environment is null or incident.environment glob mutes.environment)
            and (mutes.agent is null or incident.agent glob mutes.agent)
            and (mutes.subject is null or incident.subject glob mutes.subject)
            and (mutes.since is null or incident.started_at >= mutes.since)
            and (mutes.until is null or incident.ended_at < mutes.until
                or incident.kind = 'silence' and incident.ended_at = mutes.until)
    )
),

-- Incidents of one service that overlap have one cause when they share a release or a subject, or
-- when they are one agent's and began together. Each points at the weightiest such incident.
links as materialized (
    select this.priority, min(other.priority) as lead
    from found as this
    join found as other
        on other.service is not distinct from this.service
            and other.environment is not distinct from this.environment
    where other.priority = this.priority or (
        other.first_hour <= this.last_hour and this.first_hour <= other.last_hour and (
            other.release = this.release
            or abs(epoch(other.started_at - this.started_at)) <= greatest(
                7200,
                -- A start is uncertain on a quiet agent, the more so the longer the incident.
                least(epoch(least(this.ended_at, other.ended_at)
                    - greatest(this.started_at, other.started_at)), 86400)
            ) and (
                other.subject = this.subject
                or other.scope = this.scope and other.kind <> this.kind
                    and (this.metric not in ('loop', 'long') or this.turn_count >= 3 or this.spike_turns > 0)
                    and (other.metric not in ('loop', 'long') or other.turn_count >= 3 or other.spike_turns > 0)
            )
        )
    )
    group by this.priority
),

leads as (
    with recursive chain as (
        select priority, lead from links
        union
        select chain.priority, links.lead from chain join links on links.priority = chain.lead
    )
    select priority, min(lead) as lead from chain group by priority
),

grouped as (
    select
        found.*,
        lead,
        arg_min(incident_id, priority) over (partition by lead) as group_id,
        bool_and(is_traffic) over (partition by lead) as is_traffic_group,
        sum(excess_cost_usd) over (partition by lead) as group_excess_usd
    from found
    join leads using (priority)
)

select
    *,
    row_number() over (order by is_traffic_group, group_excess_usd desc nulls last, lead, priority)
        as rank,
    case
        when is_traffic then if(carriers = [], 'info', 'warning')
        when excess_cost_usd >= $critical_usd or running_turns > 0 and kind = 'runaway_loop'
            or kind = 'silence' or kind = 'failure_burst' and value >= 0.25 then 'critical'
        when kind = 'long_turn' then 'info'
        else 'warning'
    end as severity
from grouped
