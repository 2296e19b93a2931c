-- One row per framework span: what it sits inside. Each column but the scope counts the span too.
with recursive
tops as (
    select id from nodes where parent_id is null
),

walk as (
    select
        id,
        id as top_id,
        0 as depth,
        -- The outermost span that can stand for a turn.
        if(role in ('run', 'agent', 'step'), id, null) as root_id,
        -- The outermost of the nested spans that record one model call.
        if(role in ('model', 'model_wrapper'), id, null) as call_id,
        -- The nearest agent, run or tool above: a tool and the pass that asked for it share it.
        cast(null as bigint) as scope_id,
        if(role in ('run', 'agent', 'tool'), id, null) as inner_scope_id,
        false as is_in_tool,
        -- An MCP server, or a second instrumentor, records the tool call again inside the first.
        false as is_tool_copy,
        if(role = 'tool', tool, null) as open_tool,
        role,
        agent,
        session_id as outer_session_id,
        user_id as outer_user_id,
        labels as outer_labels
    from nodes
    semi join tops using (id)

    union all

    select
        child.id,
        parent.top_id,
        parent.depth + 1,
        coalesce(parent.root_id, if(child.role in ('run', 'agent', 'step'), child.id, null)),
        case
            when child.role in ('run', 'agent', 'tool') then null
            when child.role in ('model', 'model_wrapper') then coalesce(parent.call_id, child.id)
            else parent.call_id
        end,
        parent.inner_scope_id,
        if(child.role in ('run', 'agent', 'tool'), child.id, parent.inner_scope_id),
        parent.is_in_tool or parent.role is not distinct from 'tool',
        coalesce(child.role = 'tool' and child.tool = parent.open_tool, false),
        case
            when child.role = 'tool' then child.tool
            when child.role is null then parent.open_tool
        end,
        child.role,
        coalesce(child.agent, parent.agent),
        -- The app's own spans above a turn often name its session, user or tenant.
        if(
            parent.root_id is null,
            coalesce(child.session_id, parent.outer_session_id),
            parent.outer_session_id
        ),
        coalesce(parent.outer_user_id, child.user_id),
        if(
            parent.root_id is null,
            merged_labels(parent.outer_labels, child.labels),
            parent.outer_labels
        )
    from walk as parent
    join nodes as child on child.parent_id = parent.id
)

select * exclude (inner_scope_id, open_tool, role) from walk
