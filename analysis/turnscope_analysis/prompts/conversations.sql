-- One row per turn of the sessions that are worked out.
from (
    select turn_id, started_at, pass_count, source = 'turnscope' as is_own, {session} as session
    from stored_turns
    where started_at >= {since}
)
{of_chosen_sessions}
