-- One row per turn: whose it is and how it ended, without its totals. An open turn has no outcome.
with framework_calls as (
    select turn, min(members.started_at) as started_at, max(members.ended_at) as ended_at
    from members
    join (select * from subtree_turns where is_own) using (subtree)
    where role = 'model' or role = 'tool'
    group by turn
),

heads as (
    select
        -- While it runs, the framework's spans may be ahead of the connector's.
        own_turns.* exclude (trace, host_id, is_open) replace (
            least(own_turns.started_at, framework_calls.started_at) as started_at,
            greatest(last_seen_at, framework_calls.ended_at) as last_seen_at
        ),
        'turnscope' as source
    from own_turns
    left join framework_calls using (turn)

    union all by name

    select * rename (ended_as as outcome) from framework_turns left join turn_exchanges using (turn)
),

-- To the framework and to the connector, another library's refusal looks like any reply.
blocked as (
    select distinct turn, true as is_blocked
    from framework_checks
    where verdict = 'block' and not is_in_tool
)

select heads.* replace (
    if(is_blocked and outcome in ('answered', 'unknown'), 'refused', outcome) as outcome
)
from heads
left join blocked using (turn)
