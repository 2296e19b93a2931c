-- One row per shift, with its final bounds. A change that coincides dates the start exactly.
with dated as (
    select
        shifts.* exclude (first_hour),
        if(is_only_traffic, null, changed_at) as changed_at,
        date_trunc('hour', coalesce(if(is_only_traffic, null, changed_at), shifts.first_hour))
            as first_hour
    from shifts
    left join (
        select incident_id, arg_min(changed_at, (what <> 'release', changed_at)) as changed_at
        from changes
        group by incident_id
    ) using (incident_id)
)

select
    dated.*,
    coalesce(any_value(changed_at), min(first_at)) as started_at,
    max(last_at) as ended_at,
    sum(fully_priced_turns) / nullif(sum(model_turns), 0) as priced_share,
    sum(model_turns) as model_turns
from dated
join hours using (scope)
where hour between first_hour and last_hour
group by all
