-- One row per change that one tool, model, error, check or branch accounts for most of.
with parts as (
    {subject_parts: select distinct kind, cause from comparisons}
),

rises as (
    select incident_id, name, sum(if(side = 'after', amount, -amount) / turns) as rise
    from parts
    join (select incident_id, side, count(*) as turns from subject_turns group by all)
        using (incident_id, side)
    group by all
)

select incident_id, arg_max_null(name, rise) as subject
from rises
where rise > 0
group by incident_id
having max(rise) >= 0.6 * sum(rise)
