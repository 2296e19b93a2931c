-- One row per agent and model that sends long prompts again within turns and never hits a cache.
select
    service,
    agent,
    model,
    count(*) filter (where resent_tokens >= 4096) as times,
    sum(resent_tokens) / nullif(sum(input_tokens), 0) as share,
    null::double as cost_usd
from (
    select
        *,
        if(
            lag(context_tokens) over in_turn <= context_tokens, lag(context_tokens) over in_turn, 0
        ) as resent_tokens
    from picked_passes
    -- A loop resends its history too, but its cure is to stop it.
    where turn_id not in (select turn_id from picked_turns where is_runaway)
    window in_turn as (partition by turn_id, agent, model order by pass_index)
)
group by service, agent, model
having coalesce(sum(cached_input_tokens), 0) = 0 and times >= $fewest and share >= 0.3
order by sum(resent_tokens) desc
