-- One row per change that one tool, model, error, check or branch accounts for most of.
with parts as (
    select incident_id, side, error_type as name, amount from questions where question = 'failure'
    union all
    select incident_id, side, model, if(question = 'price', cost_usd, model_latency_ms)
    from passes
    join questions using (turn_id)
    where question in ('price', 'provider')
        and {started_near: select turn_at from questions where question in ('price', 'provider')}
    union all
    select incident_id, side, tool,
        if(question = 'tool', duration_ms, (status in ('error', 'timeout'))::int)
    from tool_calls
    join questions using (turn_id)
    where question in ('tool', 'tool_failure')
        and {started_near: select turn_at from questions where question in ('tool', 'tool_failure')}
    union all
    select incident_id, side, name, 1
    from checks
    join questions using (turn_id)
    where (question, verdict) in (('block', 'block'), ('regeneration', 'regenerate'))
        and {started_near: select turn_at from questions where question in ('block', 'regeneration')}
    union all
    select incident_id, side, branch, 1
    from branches
    join questions using (turn_id)
    where question = 'degraded' and status <> 'ok'
        and {started_near: select turn_at from questions where question = 'degraded'}
),

rises as (
    select incident_id, name, sum(if(side = 'after', amount, -amount) / turns) as rise
    from parts
    join (select incident_id, side, count(*) as turns from questions group by all)
        using (incident_id, side)
    group by all
)

select incident_id, arg_max_null(name, rise) as subject
from rises
where rise > 0
group by incident_id
having max(rise) >= 0.6 * sum(rise)
