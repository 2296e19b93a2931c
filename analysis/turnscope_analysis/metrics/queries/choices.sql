-- One row per value that a filter can take: the 200 busiest of each.
with scopes as (
    select service, environment, agent, release, count(*) as turns
    from picked_turns
    group by all
),

labels as (
    select unnest(map_keys(labels)) as key, unnest(map_values(labels)) as value from picked_turns
),

choices as (
    select field, value, sum(turns) as turns
    from (unpivot scopes on service, environment, agent, release into name field value value)
    group by all
    union all
    select 'label', key || '=' || value, count(*) from labels group by key, value
)

select field, value
from choices
qualify row_number() over (partition by field order by turns desc, value) <= 200
order by field, value
