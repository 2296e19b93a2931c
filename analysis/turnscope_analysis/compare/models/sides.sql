-- One row per side: what it holds.
select
    side,
    count(*) filter (where not is_open) as turns,
    count(*) filter (where is_open) as open_turns,
    count(*) filter (
        where not is_open and cost_usd is null and input_tokens is null
            and (pass_count = 0 or outcome in ('failed', 'cancelled'))
    ) as idle_turns,
    count(*) filter (where not is_open and not is_priced) - idle_turns as unpriced_turns,
    count(distinct conversation) filter (where not is_open) as conversations,
    list(distinct (service, environment, agent)) as agents
from sided_turns
group by side
