-- One row per framework span that bears on a turn, with the piece of its trace that it is in.
--
-- A piece is a finished turn, named by its root span; or an open fragment, named by the parent
-- that has not arrived. Spans are exported as they end, so a running turn is all fragments.
with tops as (
    select
        id,
        span_id,
        parent_span_id,
        -- The parent of a server's or a consumer's span is in another process, which may never export.
        parent_span_id is not null and kind not in (2, 5) as is_cut_off
    from nodes
    where parent_id is null
),

roots as (
    select
        id,
        span_id,
        role,
        -- ADK puts a run above every agent, and a step or a nested run is inside something.
        not coalesce(is_nested, false)
        and (role = 'run' or (role = 'agent' and dialect <> 'adk')) as can_be_whole
    from nodes
    where role in ('run', 'agent', 'step')
),

placed as (
    select
        nodes.* exclude (agent, parent_id),
        lineage.* exclude (id, top_id, root_id),
        if(tops.is_cut_off, tops.parent_span_id, null) as missing_span_id,
        tops.is_cut_off and not coalesce(roots.can_be_whole, false) as is_fragment,
        coalesce(roots.span_id, tops.span_id) as root_span_id
    from nodes
    -- Spans whose parents form a cycle have no top. They are left out, like any malformed span.
    join lineage using (id)
    join tops on tops.id = lineage.top_id
    left join roots on roots.id = lineage.root_id
    where
        nodes.role in ('run', 'agent', 'step', 'model', 'model_wrapper', 'tool')
        or (nodes.role = 'request' and lineage.call_id is not null)
        -- With no agent span, the app's own top span stands for the turn.
        or nodes.parent_id is null
)

select *, if(is_fragment, missing_span_id, root_span_id) as piece
from placed
