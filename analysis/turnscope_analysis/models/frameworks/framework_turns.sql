-- One row per turn that only a framework recorded.
with own_members as (
    select *, (started_at, depth, span_id) as earliest
    from turn_members
    anti join own_turns using (trace_id, turn_id)
),

described as (
    select
        trace_id,
        turn_id,
        -- The calls' service, since the root may be a gateway's.
        coalesce(
            arg_min({'service': service, 'environment': environment, 'release': release}, earliest)
                filter (where role in ('model', 'tool')),
            arg_min({'service': service, 'environment': environment, 'release': release}, earliest)
        ) as origin,
        coalesce(arg_min(session_id, earliest), arg_min(outer_session_id, earliest)) as session_id,
        arg_min(outer_user_id, earliest) as user_id,
        merged_labels(
            arg_min(labels, earliest) filter (where role in ('model', 'tool')),
            arg_min(outer_labels, earliest)
        ) as labels,
        arg_min(agent, earliest) as agent,
        arg_min(dialect, earliest) filter (where role <> 'request') as source,
        min(started_at) as started_at,
        max(ended_at) as last_seen_at,
        any_value({
            'span_id': span_id, 'duration_ms': duration_ms, 'outcome': outcome,
            'error_type': error_type, 'step_limit': step_limit
        }) filter (where is_root) as root,
        -- An error inside a tool either reached the root or was handled.
        arg_max(
            {'outcome': outcome, 'error_type': error_type, 'ended_at': ended_at},
            (ended_at, span_id)
        ) filter (where role in ('run', 'agent') and outcome is not null and not is_in_tool)
            as agent_ending,
        max(started_at) filter (where role = 'model_wrapper' and status = 'ok' and not is_in_tool)
            as last_wrapper_at
    from own_members
    group by trace_id, turn_id
),

calls as (
    select
        trace_id, turn_id, started_at, ended_at, span_id, parent_span_id, status, error_type,
        pass_index, shows_terminal, null as tool, false as is_tool
    from pass_results
    where not is_own and not is_in_tool
    union all
    select
        trace_id, turn_id, started_at, ended_at, span_id, null, status, error_type,
        pass_index, null, tool, true
    from tool_requests
    where not is_in_tool
),

last_calls as (
    select
        trace_id,
        turn_id,
        arg_max(calls, (started_at, is_tool, span_id)) as last_call,
        max(started_at) filter (where not is_tool) as last_pass_at,
        max(ended_at) filter (where status = 'cancelled') as cancelled_at,
        max(ended_at) filter (where status = 'paused') as paused_at
    from calls
    group by trace_id, turn_id
),

judged as (
    select
        described.*,
        last_call,
        case
            when root is null then if(last_call.status = 'error' and not last_call.is_tool, 'failed', null)
            when agent_ending.outcome = 'budget_exceeded' and root.outcome is not null
                then 'budget_exceeded'
            when root.outcome is not null then root.outcome
            -- ADK fails its root whenever the run fails. Others leave it clean above a failed agent.
            when source <> 'adk' and agent_ending.ended_at >= coalesce(last_pass_at, started_at)
                then agent_ending.outcome
            when last_call.parent_span_id = root.span_id and last_call.pass_index > root.step_limit
                then 'budget_exceeded'
            when cancelled_at >= last_call.started_at then 'cancelled'
            when paused_at >= coalesce(last_pass_at, started_at) then 'paused'
            -- A wrapper that began after the last call holds a callback's reply.
            when last_wrapper_at > coalesce(last_call.started_at, '-infinity') then 'answered'
            when last_call.is_tool
                then if(list_contains(ending_tools(), last_call.tool), 'answered', 'unknown')
            when last_call.status = 'refused' then 'refused'
            when last_call.status = 'error' then if(source = 'adk', 'answered', 'failed')
            when last_call is not null and last_call.shows_terminal is not false then 'answered'
            else 'unknown'
        end as outcome
    from described
    left join last_calls using (trace_id, turn_id)
)

select
    trace_id,
    turn_id,
    unnest(origin),
    session_id,
    user_id,
    labels,
    agent,
    source,
    started_at,
    last_seen_at,
    root.duration_ms as duration_ms,
    outcome,
    if(
        outcome in ('failed', 'budget_exceeded', 'cancelled'),
        coalesce(root.error_type, agent_ending.error_type, last_call.error_type),
        null
    ) as error_type
from judged
