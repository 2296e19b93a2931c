-- One row per change that one tool, model, error, check or branch accounts for most of.
with asked as materialized (
    select incident_id, turn_id, side, error_type, amount, coalesce(cause, metric) as question
    from sided_turns
    join comparisons using (incident_id)
    where coalesce(cause, metric) in (
        'price', 'provider', 'tool', 'failure', 'tool_failure', 'block', 'regeneration', 'degraded'
    )
),

parts as (
    select incident_id, side, error_type as name, amount from asked where question = 'failure'
    union all
    select incident_id, side, model, if(question = 'price', cost_usd, model_latency_ms)
    from passes
    join asked using (turn_id)
    where question in ('price', 'provider') and {is_watched}
    union all
    select incident_id, side, tool,
        if(question = 'tool', duration_ms, (status in ('error', 'timeout'))::int)
    from tool_calls
    join asked using (turn_id)
    where question in ('tool', 'tool_failure') and {is_watched}
    union all
    select incident_id, side, name, 1
    from checks
    join asked using (turn_id)
    where (question, verdict) in (('block', 'block'), ('regeneration', 'regenerate'))
        and {is_watched}
    union all
    select incident_id, side, branch, 1
    from branches
    join asked using (turn_id)
    where question = 'degraded' and status <> 'ok' and {is_watched}
),

rises as (
    select incident_id, name, sum(if(side = 'after', amount, -amount) / turns) as rise
    from parts
    join (select incident_id, side, count(*) as turns from asked group by all)
        using (incident_id, side)
    group by all
)

select incident_id, arg_max_null(name, rise) as subject
from rises
where rise > 0
group by incident_id
having max(rise) >= 0.6 * sum(rise)
