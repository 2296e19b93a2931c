-- One row per key, side and agent: what its requests were like, apart from their parts.
with described as (
    select
        pass.*,
        coalesce(nullif(context_tokens, 0), pass.input_tokens) as context,
        [turn.user_id, coalesce(turn.session_id, turn_id)] as session,
        (turn.input_tokens - sum(pass.input_tokens) over (partition by turn_id))
            / count(*) over (partition by turn_id) as check_tokens,
        try(from_json(prompt_head, '{
            "key": "uinteger", "instruction": "uinteger", "clockless": "uinteger",
            "tools": "uinteger", "unordered": "uinteger", "has_explicit_cache": "boolean"
        }')) as head
    from copied_passes as pass
    join copied_turns as turn using (turn_id)
    where pass.input_tokens > 0
),

compared as (
    select
        *,
        lag(turn_id) over lane is distinct from turn_id as opens_turn,
        coalesce(history_length <= 2, lag(context) over lane is null) as opens_conversation,
        coalesce(history_length <= lag(history_length) over lane, context < lag(context) over lane)
            as is_cut,
        lag(head) over agent as last_head,
        -- The large providers keep a prompt for at least this long.
        started_at - coalesce(lag(started_at) over lane, lag(started_at) over agent)
            > interval 5 minute as is_late
    from described
    window
        lane as (
            partition by service, environment, agent, session order by started_at, turn_id, pass_index
        ),
        -- Conversations share the start of the prompt, so it is compared across them.
        agent as (
            partition by service, environment, agent, release, head.key
            order by started_at, turn_id, pass_index
        )
)

select
    key, side, service, agent,
    sum(weight) as passes,
    sum(weight) filter (opens_turn) as turns,
    sum(weight * compared.input_tokens) as input_tokens,
    sum(weight * context) as context_tokens,
    sum(weight * coalesce(cached_input_tokens, 0)) as cached_tokens,
    sum(weight * coalesce(check_tokens, 0)) as check_tokens,
    weighted_avg(if(opens_turn, history_length, null), weight) as messages,
    weighted_avg(if(opens_conversation, context, null), weight) as opening_tokens,
    coalesce(list(distinct instruction_fingerprint) filter (instruction_fingerprint is not null), [])
        as instructions,
    coalesce(list(distinct tools_fingerprint) filter (tools_fingerprint is not null), [])
        as tool_sets,
    -- The rest are shares of the passes that can show it.
    weighted_avg((prompt_messages is not null)::int, weight) as measured_share,
    weighted_avg(coalesce(head.has_explicit_cache, false)::int, weight) as explicit_share,
    weighted_avg(is_late::int, weight) as late_share,
    weighted_avg(is_cut::int, weight) as cut_share,
    weighted_avg((head.instruction <> last_head.instruction)::int, weight) as instruction_share,
    weighted_avg((head.clockless <> last_head.clockless)::int, weight) as clockless_share,
    weighted_avg((head.tools <> last_head.tools)::int, weight) as tools_share,
    weighted_avg((head.unordered <> last_head.unordered)::int, weight) as unordered_share
from compared
join (select key, side, turn_id, weight from sampled_turns) using (turn_id)
group by key, side, service, agent
order by key, side, service, agent
