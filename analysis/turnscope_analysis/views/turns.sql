-- One row per turn. An open turn is running for 15 minutes after its last span, and then unknown.
select * replace (
    coalesce(
        outcome,
        if(last_seen_at > make_timestamp(epoch_us(now())) - interval 15 minute, 'running', 'unknown')
    ) as outcome
)
from stored_turns
