-- One row per tool call, whoever recorded it, with the pass that asked for it.
with own_tools as (
    select
        tool.trace_id, tool.turn_id, tool.span_id, tool.agent, tool.tool, tool.tool_call_id,
        tool.started_at, tool.ended_at, tool.duration_ms, tool.status, tool.error_type,
        tool.args_fingerprint, tool.result_fingerprint, tool.is_polling, tool.host_span_id,
        pass.pass_index,
        false as is_in_tool
    from own_spans as tool
    left join model_requests as pass
        on
            pass.trace_id = tool.trace_id
            and pass.turn_id = tool.turn_id
            and pass.span_id = tool.parent_span_id
    where tool.role = 'tool'
),

-- Old ADK spans say `{}` both for an empty payload and, with content off, for every payload.
turns_with_content as (
    select distinct trace_id, turn_id
    from turn_members
    where history_length is not null or args_fingerprint <> '{}' or result_fingerprint <> '{}'
),

framework_tools as (
    select
        tool.trace_id, tool.turn_id, tool.span_id, tool.agent, tool.tool, tool.tool_call_id,
        tool.started_at, tool.ended_at, tool.duration_ms, tool.status, tool.error_type,
        tool.scope_id, tool.is_in_tool,
        if(content.turn_id is null, null, args_fingerprint) as args_fingerprint,
        if(content.turn_id is null, null, result_fingerprint) as result_fingerprint
    from turn_members as tool
    left join turns_with_content as content using (trace_id, turn_id)
    anti join own_tools as hosted
        on hosted.trace_id = tool.trace_id and hosted.host_span_id = tool.span_id
    anti join own_tools as same_call
        on
            same_call.trace_id = tool.trace_id
            and same_call.turn_id = tool.turn_id
            and same_call.tool_call_id = tool.tool_call_id
    where tool.role = 'tool' and not tool.is_tool_copy
),

-- Nothing reliable links a framework's tool span to its pass. It is the latest earlier one in the
-- same scope, which keeps parallel agents apart; failing that, the turn's latest.
scoped_passes as (
    select
        turn_id,
        concat(scope_id, ' ', agent) as scope,
        started_at,
        max(pass_index) as pass_index
    from model_requests
    where not is_own
    group by all
),

in_scope as (
    select tool.*, pass.pass_index
    from framework_tools as tool
    asof left join scoped_passes as pass
        on
            pass.turn_id = tool.turn_id
            and pass.scope = concat(tool.scope_id, ' ', tool.agent)
            and pass.started_at <= tool.started_at
),

out_of_scope as (
    select tool.* replace (pass.pass_index as pass_index)
    from (select * from in_scope where pass_index is null) as tool
    asof left join (
        select turn_id, started_at, max(pass_index) as pass_index
        from model_requests
        where turn_id in (select turn_id from in_scope where pass_index is null)
        group by all
    ) as pass
        on pass.turn_id = tool.turn_id and pass.started_at <= tool.started_at
),

recorded as (
    select * exclude (host_span_id) from own_tools
    union all by name
    select * exclude (scope_id) from in_scope where pass_index is not null
    union all by name
    select * exclude (scope_id) from out_of_scope
)

select
    * replace (
        coalesce(is_polling, false) or coalesce(list_contains(polling_tools(), tool), false)
            as is_polling
    ),
    coalesce(status in ('error', 'timeout', 'blocked'), false) as is_failed,
    coalesce(status not in ('paused', 'cancelled'), true) as is_finished,
    args_fingerprint is not null and (result_fingerprint is not null or is_failed) as is_visible,
    row_number() over (partition by trace_id, turn_id order by started_at, span_id) as call_index
from recorded
