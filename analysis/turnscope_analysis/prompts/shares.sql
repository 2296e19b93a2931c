-- One row per pass and label, in fractions of tokens. The declared tools are still one row.
with entries as (
    select lane, opened_at, closed_at, place, entry.label, entry.tokens, entry.is_new
    from (select lane, opened_at, closed_at, place, unnest(added) as entry from placed)
    where entry.tokens > 0
),

-- A label keeps its total from one addition until the next, or until its stretch closes.
running as (
    select
        lane, place, label,
        sum(tokens) over label as total,
        sum(if(is_new, tokens, 0)) over (label range current row) as new,
        lead(place, 1, closed_at) over label as until
    from entries
    window label as (partition by lane, opened_at, label order by place)
),

held as (
    select lane, label, total, new, place as added_at, unnest(range(place, until)) as place
    from running
),

chosen_requests as not materialized (
    select * exclude (added, tokens, new) from placed {with_chosen}
),

labelled as (
    select
        chosen_requests.*, label, total as tokens,
        if(place = added_at, new, 0) as new_tokens,
        (total - new_tokens) * old_cached + new_tokens * new_cached as cached_tokens
    from held
    join chosen_requests using (lane, place)

    union all by name

    select
        *,
        unnest(['unknown', 'instruction', 'tools']) as label,
        unnest([start, instruction, tools]) as tokens,
        0 as new_tokens,
        unnest([least(cached, start), cached_instruction, cached_tools]) as cached_tokens
    from chosen_requests
)

select * replace (
    tokens * copies as tokens,
    cached_tokens * copies as cached_tokens,
    if(label = 'tools', prompt_tools, null) as prompt_tools
)
from labelled
where tokens > 1e-6
