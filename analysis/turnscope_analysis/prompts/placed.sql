-- One row per request: its stretch of growing prompts, and how far into it the cache reached.
-- A prompt runs from the start that was not measured, through the instruction and the tools, to
-- the messages that were sent before, and ends with a late instruction and the new messages.
with stretches as (
    select
        * exclude (start, instruction, tools),
        last_value(if(has_grown, null, (place, start, instruction, tools)) ignore nulls)
            over (lane rows unbounded preceding) as opening,
        lead(if(has_grown, null, place), 1, 1::bigint << 40 ignore nulls) over lane as next_opening,
        max(place) over (lane rows between unbounded preceding and unbounded following)
            as last_place
    from additions
    window lane as (partition by lane order by place)
)

select
    * exclude (opening, next_opening, last_place),
    opening[1] as opened_at,
    least(next_opening, last_place + 1) as closed_at,
    opening[2] as start,
    opening[3] as instruction,
    opening[4] as tools,
    -- Anthropic and OpenAI put the tools before the instruction.
    coalesce(regexp_matches(model, 'claude|gpt-|^o\d'), false) as has_tools_first,
    instruction * late_share as late,
    list_sum(list_transform(added, lambda entry: if(entry.is_new, entry.tokens, 0))) as new,
    tokens - start - instruction - tools - new as old,
    least(greatest(cached - start - if(has_tools_first, tools, 0), 0), instruction - late)
    + least(greatest(cached - tokens + new + late, 0), late) as cached_instruction,
    least(greatest(cached - start - if(has_tools_first, 0, instruction - late), 0), tools)
        as cached_tools,
    if(old > 1e-6, least(greatest((cached - tokens + new + late + old) / old, 0), 1), 0)
        as old_cached,
    if(new > 0, greatest((cached - tokens + new) / new, 0), 0) as new_cached
from stretches
