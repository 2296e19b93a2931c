-- One row per turn id. Sessions of like length form a class, which a sample is scaled within.
select
    turn_id,
    any_value(service) as turn_service,
    any_value(environment) as turn_environment,
    any_value(release) as turn_release,
    any_value(length_class) as length_class,
    bool_or(is_runaway) as is_runaway,
    sum(cost_usd) as turn_usd
from (
    select *, ceil(log2(count(*) over (partition by service, environment, session))) as length_class
    from picked_turns
)
group by turn_id
