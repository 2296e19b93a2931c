-- One row per framework span that bears on a turn: what it sits inside, and its subtree.
--
-- A subtree is a finished turn, named by its root span; or a fragment, named by the parent that has
-- not arrived. Spans are exported as they end, so a running turn is all fragments.
with recursive
nodes as materialized (
    select
        id,
        coalesce(original_id, adopter_id, trace_spans.parent_id) as parent_id,
        coalesce(new_role, trace_spans.role, '') as role,
        trace, started_at, ended_at, duration_ms, agent, tool, session_id, user_id, labels,
        -- Old ADK spans say `{}` both for an empty payload and, with content off, for every one.
        history_length is not null or args_fingerprint <> '{}' or result_fingerprint <> '{}'
            as has_content,
        coalesce(is_nested, false) as is_nested,
        coalesce(dialect = 'adk', false) as is_adk,
        -- The parent of a server's or a consumer's span is in another process, which may never export.
        trace_spans.parent_id is not null and kind not in (2, 5) as expects_parent,
        -- ADK puts a run above every agent, and a step or a nested run is inside something.
        is_nested is not true and coalesce(role = 'run' or (role = 'agent' and not is_adk), false)
            as can_be_whole
    from trace_spans
    left join adopted_spans using (id)
    left join call_roles using (id)
    left join call_copies using (id)
    where dialect is distinct from 'turnscope'
),

-- Spans whose parents form a cycle have no top, and are never reached.
walk as (
    select
        id, parent_id, trace, role, started_at, ended_at, is_nested, is_adk, agent, session_id,
        duration_ms, has_content,
        0 as depth,
        if(expects_parent, parent_id, null) as missing_id,
        -- The outermost run, agent or step is the root. With none, the app's own top span is.
        can_be_root(role) as has_root,
        expects_parent and not can_be_whole as is_fragment,
        -- The app's own spans under one missing parent may be a worker's unrelated messages.
        if(is_fragment and role <> '', parent_id, id) as subtree,
        -- The outermost of the nested spans that record one model call.
        if(is_model(role), id, null) as call_id,
        -- The nearest agent, run or tool above: a tool and the pass that asked for it share it.
        cast(null as ubigint) as scope_id,
        false as is_in_tool,
        -- An MCP server, or a second instrumentor, records the tool call again inside the first.
        false as is_tool_copy,
        if(role = 'tool', tool, null) as open_tool,
        -- The nearest tool call, which may be this span.
        if(role = 'tool', id, null) as tool_id,
        -- The app's own spans above a turn often name its session, user or tenant.
        cast(null as varchar) as outer_session_id,
        user_id,
        labels
    from nodes
    anti join (select id as parent_id from nodes) using (parent_id)

    union all

    select
        child.id, child.parent_id, child.trace, child.role, child.started_at, child.ended_at,
        false, child.is_adk, coalesce(child.agent, parent.agent), child.session_id,
        child.duration_ms, child.has_content,
        parent.depth + 1,
        parent.missing_id,
        parent.has_root or can_be_root(child.role),
        -- ADK's first schema does not mark an agent tool's run as nested.
        parent.is_fragment
        and (parent.has_root or not child.can_be_whole or (parent.is_adk and parent.role = 'tool'))
            as stays_fragment,
        if(
            parent.has_root or stays_fragment or not can_be_root(child.role),
            parent.subtree,
            child.id
        ),
        case
            when is_scope(child.role) or is_retrieval(child.role) then null
            when is_model(child.role) then coalesce(parent.call_id, child.id)
            else parent.call_id
        end,
        if(is_scope(parent.role), parent.id, parent.scope_id),
        parent.is_in_tool or parent.role = 'tool',
        child.role = 'tool'
        and coalesce(coalesce(child.tool, parent.open_tool) = parent.open_tool, false) as is_copy,
        case
            when is_copy or child.role in ('', 'request') then parent.open_tool
            when child.role = 'tool' then child.tool
        end,
        if(child.role = 'tool' and not is_copy, child.id, parent.tool_id),
        coalesce(if(parent.has_root, null, parent.session_id), parent.outer_session_id),
        coalesce(parent.user_id, child.user_id),
        merged_labels(parent.labels, child.labels)
    from walk as parent
    join nodes as child on child.parent_id = parent.id
)

select * exclude (has_root, open_tool)
from walk
where depth = 0 or (role <> '' and (role <> 'request' or call_id is not null))
