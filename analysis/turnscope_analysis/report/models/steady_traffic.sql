-- One row if turns began both in the period and just before the earliest possible baseline.
select true as is_steady
where exists (from picked_turns where started_at >= $since and started_at < $until)
    and exists (
        from picked_turns
        where started_at >= $earliest - interval 1 day and started_at < $earliest
    )
