-- One row per tool call, whoever recorded it, with the pass that asked for it.
with own_tools as not materialized (
    select * from own_spans where role = 'tool'
),

turns_with_content as (
    select distinct turn from members join subtree_turns using (subtree) where has_content
),

-- Nothing reliable links a framework's tool span to its pass. It is the latest earlier one in the
-- same scope, which keeps parallel agents apart; failing that, the turn's latest.
latest_in_scope as (
    select
        id,
        turn,
        is_tool,
        started_at,
        max(pass_index) over (
            partition by scope order by started_at, is_tool rows unbounded preceding
        ) as pass_index
    from (
        select id, turn, scope, started_at, pass_index, false as is_tool
        from pass_order
        where not is_own
        union all
        select id, turn, hash(turn, scope_id, text_key(agent)), started_at, null, true
        from members
        join subtree_turns using (subtree)
        where role = 'tool' and not is_tool_copy
    )
    qualify is_tool
),

latest_in_turn as (
    select tool.id, max(pass.pass_index) as pass_index
    from pass_order as pass
    join latest_in_scope as tool on tool.turn = pass.turn and pass.started_at <= tool.started_at
    where tool.pass_index is null
    group by all
),

-- A server, or the step that runs the tool, may be the only one to record that it failed.
failed_copies as (
    select tool_id as id, min(error_type) as copy_error_type
    from members
    left join marked_spans using (id)
    where is_tool_copy
    group by tool_id
    having arg_max_null(status, (ended_at, id)) = 'error'
),

recorded as (
    select
        tool.id, tool.turn, span_id, tool.agent, tool, tool_call_id, tool.started_at, ended_at,
        duration_ms, status, error_type, args_fingerprint, result_fingerprint, result_kind,
        masked_fingerprint, masked_fields, is_polling,
        pass.pass_index,
        false as is_in_tool,
        false as is_final_answer
    from own_tools as tool
    left join (from pass_order where is_own) as pass
        on pass.id = tool.parent_id and pass.turn = tool.turn

    union all

    select
        tool.id, tool.turn, span_id, agent, tool, tool_call_id, tool.started_at, ended_at,
        duration_ms,
        if(status = 'ok' and failed_copies.id is not null, 'error', status),
        coalesce(error_type, copy_error_type),
        if(content.turn is null, null, args_fingerprint),
        if(content.turn is null, null, result_fingerprint),
        result_kind, masked_fingerprint, masked_fields,
        false,
        coalesce(latest_in_scope.pass_index, latest_in_turn.pass_index),
        is_in_tool,
        outcome is not distinct from 'answered'
    from turn_members as tool
    join latest_in_scope on latest_in_scope.id = tool.id
    left join latest_in_turn on latest_in_turn.id = tool.id
    left join failed_copies on failed_copies.id = tool.id
    left join turns_with_content as content on content.turn = tool.turn
    anti join own_tools as hosted on hosted.host_id = tool.id
    anti join own_tools as same_call
        on same_call.turn = tool.turn and same_call.tool_call_id = tool.tool_call_id
    where tool.role = 'tool'

    union all by name

    select *, false as is_final_answer from code_runs
)

select
    * replace (
        coalesce(is_polling, false) or coalesce(list_contains(polling_tools(), tool), false)
            as is_polling,
        is_final_answer or coalesce(list_contains(final_answer_tools(), tool), false)
            as is_final_answer
    ),
    coalesce(status in ('error', 'timeout', 'blocked'), false) as is_failed,
    coalesce(status not in ('paused', 'cancelled'), true) as is_finished,
    args_fingerprint is not null and (result_fingerprint is not null or is_failed) as is_visible,
    row_number() over (partition by turn order by started_at, span_id) as call_index
from recorded
