-- In which sessions does the history grow fastest?
select
    session_id,
    service,
    turn_count,
    first_input_tokens,
    last_input_tokens,
    history_growth_tokens,
    cost_usd
from sessions
where history_growth_tokens is not null
order by history_growth_tokens desc, session_id
limit 20
