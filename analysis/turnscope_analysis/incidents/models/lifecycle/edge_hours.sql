-- One row per edge and hour whose turns are read: those that hold some 400 turns on either side.
with running as materialized (
    select scope, hour, turn_count, sum(turn_count) over (partition by scope order by hour) as total
    from all_hours
    where scope in (select scope from edges)
),

placed as (
    select edges.*, running.hour as near_hour, total - turn_count as turns_before, total as turns_through
    from edges
    asof join running on running.scope = edges.scope and running.hour <= near_at
)

select placed.* exclude (turns_before, turns_through, near_hour), hour
from placed
join running using (scope)
where hour >= date_trunc('hour', since) and (hour < until) is not false
    and hour between near_hour - interval 14 day and near_hour + interval 14 day
    and total > turns_before - 400 and total - turn_count < turns_through + 400
