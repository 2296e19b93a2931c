-- One row per scope and day with turns: how much there was to compare it with.
with running as (
    select
        *,
        sum(settled_turns) over fortnight as settled_before,
        sum(priced_turns) over fortnight as priced_before,
        (scope, hour) in (select scope, hour from traffic) as is_traffic_judged
    from hours
    window fortnight as (
        partition by scope order by hour
        range between interval 14 day preceding and interval 1 hour preceding
    )
),

days as (
    select
        service,
        environment,
        agent,
        hour::date as day,
        sum(turn_count)::bigint as turn_count,
        coalesce(arg_max_null(settled_before, hour), 0)::bigint as baseline_turns,
        coalesce(arg_max_null(priced_before, hour), 0)::bigint as priced_baseline_turns,
        sum(model_turns)::bigint as model_turns,
        greatest(sum(model_turns) - sum(priced_turns), 0)::bigint as unpriced_turns,
        not bool_or(is_traffic_judged) as is_young
    from running
    group by service, environment, agent, day
),

noted as (
    select
        *,
        baseline_turns < $min_baseline_turns as is_sparse,
        case
            when is_sparse then format(
                'Too little data to judge changes: that takes {} earlier turns, and it had {}. '
                    || 'Loops are still found.',
                $min_baseline_turns, baseline_turns
            )
            else nullif(concat_ws(
                ' ',
                case
                    when unpriced_turns > 0.05 * model_turns then format(
                        'Cost is not judged for {:,} of {:,} turns, which lack usage or a price: '
                            || 'run `turnscope doctor`.',
                        unpriced_turns, model_turns
                    )
                    when priced_baseline_turns < $min_baseline_turns
                        then 'Too few earlier turns have a price to judge cost.'
                end,
                if(is_young, 'Traffic and silence are judged once a working day has passed.', null)
            ), '')
        end as note
    from days
)

select
    service,
    environment,
    agent,
    day,
    turn_count,
    baseline_turns,
    case when is_sparse then 'too_little_data' when note is null then 'ok' else 'partial' end
        as status,
    note
from noted
order by day, service, environment, agent
