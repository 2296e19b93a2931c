-- One row: the turns about which a backtest knows less than it needs.
select
    coalesce(sum(unpriced_saved_passes), 0) as unpriced_saved_passes,
    count(*) filter (where outcome = 'stopped') as already_stopped,
    count(*) filter (where tool_call_count > 0 and not is_progress_visible) as unseen,
    count(*) filter (where unpriced_passes > 0) as unpriced,
    count(*) filter (where pass_count > 0 and input_tokens is null) as uncounted,
    count(guard) filter (where outcome in ('unknown', 'running')) as unknown_outcome,
    (select coalesce(list(distinct tool), []) from picked_tool_calls) as called_tools
from trial_turns
