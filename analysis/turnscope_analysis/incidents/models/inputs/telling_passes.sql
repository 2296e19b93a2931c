-- One row per turn, the best first, for up to 5: the pass that best shows a change in input.
-- A pass is judged by one request, so that a regenerated one does not stand out for its copies.
with requests as (
    select
        turn_id, pass_index, history_length, prompt_head,
        coalesce(nullif(context_tokens, 0), input_tokens) as context,
        input_tokens > context as is_resent,
        context * (1 - coalesce(cached_input_tokens, 0) / input_tokens) as uncached,
        greatest(context - lag(context) over lane, 0) as added,
        lag(pass_index) over lane as last_index
    from {passes}
    where {is_wanted} and input_tokens > 0
    window lane as (partition by turn_id, agent order by pass_index)
),

scored as (
    select
        *,
        (turn_id, last_index) in (
            select (turn_id, pass_index) from {tool_calls} where {is_wanted} and tool = $subject
        ) and last_index is not null and $cause = 'history' and $part = 'tool_result' as sends_result,
        case
            -- What a conversation's first request misses is only the start that it shares with others.
            when $cause = 'cache' then (uncached - added) * if(history_length <= 2, 0.5, 1)
            when $part = 'tool_result' then context + added
            when $part in ('instruction', 'tools') and prompt_head is not null
                then try(json_extract_string(prompt_head, concat($part, '_size'))::double)
            else context
        end as score
    from requests
),

best as (
    from scored
    qualify row_number() over (
        partition by turn_id order by sends_result is true desc, score desc, is_resent, pass_index
    ) = 1
)

select turn_id, pass_index
from best
order by sends_result is true desc, is_resent, score desc, turn_id
limit 5
