-- One row per request that goes on with a conversation: what differs from the request before it.
with listed as materialized (
    select
        * exclude (old, new, prompt_tools, only_tool),
        hash(turn, pass_index) as id,
        lag(id) over lane as last_id,
        lag(hash) over lane as last_hash,
        first_value(tokens) over lane as first_tokens,
        bool_or(reports_cache) over lane as shows_cache,
        lag(turn) over lane is distinct from turn as opens_turn
    from requests
    window lane as (partition by lane order by started_at, turn, pass_index)
),

-- A rewind, or a copy of the agent that ran beside another, goes on from an earlier request.
forks as (
    select later.id, arg_max(earlier.id, (earlier.started_at, earlier.id)) as forked_id
    from (from listed where last_hash not in (kept, hash)) as later
    join listed as earlier
        on earlier.lane = later.lane and earlier.hash = later.kept
        and earlier.started_at < later.started_at
    group by all
),

compared as (
    select
        now.*,
        last.tokens as last_tokens,
        last.started_at as last_started_at,
        last.caches_for_an_hour as was_cached_for_an_hour,
        now.is_measured and last.is_measured as are_measured,
        are_measured and now.head.key = last.head.key as are_hashed,
        coalesce(now.model <> last.model, false) as model_changed,
        now.template = last.template and now.release is not distinct from last.release
        and not (now.may_be_guided or last.may_be_guided) as has_same_template,
        coalesce(case
            -- One that stands before the history breaks the cache as the system's does.
            when are_hashed and now.late_size = 0 and now.aside <> last.aside then true
            when are_hashed then now.head.instruction <> last.head.instruction
            when are_measured and now.instruction_size <> last.instruction_size then true
            else now.has_template and last.has_template and now.template <> last.template
        end, false) as instruction_changed,
        are_hashed and now.head.clockless = last.head.clockless
        and (now.late_size > 0 or now.aside is not distinct from last.aside) as is_clock,
        -- In a turn's first request, the user's message came after it.
        if(
            now.late_size > 0 and last.late_size > 0,
            (last.late_size + if(last.opens_turn, last.new_size, 0)) * last.tokens / last.size,
            0
        ) as moved_tokens,
        abs(now.instruction_size - last.instruction_size) <= 8 + now.instruction_size / 10
        and are_measured as is_alike,
        coalesce(
            if(are_hashed, now.head.unordered <> last.head.unordered, now.declared <> last.declared),
            false
        ) as tools_differ,
        are_hashed and now.head.tools <> last.head.tools as tools_moved,
        are_hashed and now.hash = last.hash as is_sent_again,
        last.old_size + last.new_size as last_history_size,
        case
            when is_sent_again or (are_hashed and now.kept = last.hash) then 'kept'
            when are_measured and now.kept is null then 'new'
            when are_measured and now.old_size < last_history_size then 'cut'
            when are_hashed and now.kept_count <= last.count then 'edited'
            when are_measured then 'unseen'
            -- Copies of one agent that run side by side have a history each.
            when epoch_ms(now.started_at - last.started_at) < last.duration_ms / 2 then 'new'
            -- An agent that is called as a tool begins again each time.
            when now.history_length <= 2 and now.history_length <= last.history_length then 'new'
            when now.history_length <= last.history_length then 'cut'
            when now.tokens >= last.tokens then 'unseen'
            when last.is_terminal and now.tokens < 1.2 * now.first_tokens then 'new'
            else 'shrank'
        end as history,
        least(
            last.tokens,
            now.tokens,
            -- With no sizes, only the model's reply is known to be new.
            case
                when history in ('cut', 'shrank') and not are_measured
                    then greatest(now.tokens - last.reply, 0)
                when history = 'cut' or (are_measured and (tools_differ or not is_alike))
                    then now.tokens * (1 - now.new_size / now.size)
            end
        ) as resent
    from (from listed left join forks using (id)) as now
    join listed as last on last.id = coalesce(forked_id, now.last_id)
),

-- A window slides if the history was cut on this turn or the last one already.
slides as (
    select id, true as is_sliding
    from (
        select
            id, history,
            sum(opens_turn::int) over (partition by lane order by started_at, id) as turn_number,
            lane, started_at
        from compared
        semi join (select lane from compared where history in ('cut', 'shrank')) using (lane)
    )
    where history in ('cut', 'shrank')
    qualify turn_number - lag(turn_number) over (partition by lane order by started_at, id) <= 1
)

select * from compared left join slides using (id) where history <> 'new'
