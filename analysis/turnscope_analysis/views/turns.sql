-- One row per turn. An open turn is running for a while after its last span, and then unknown.
select * replace (
    coalesce(
        outcome,
        if(last_seen_at > make_timestamp(epoch_us(now())) - {running_for}, 'running', 'unknown')
    ) as outcome
)
from stored_turns
