-- One row per place in a session, up to the 30th, for the 8 busiest releases: the history sent.
with earlier as (
    -- Places count from a week before the range. session_turns would read the whole store.
    -- The id is hashed at two alignments, for the reason that the macro text_key gives.
    select
        hash(session_id, '....' || session_id, service, environment) as session,
        count(*) as earlier_turns
    from turns
    where started_at < $since::timestamp and started_at >= $since::timestamp - interval 7 day
    group by session
),

placed as (
    select
        hash(session_id, '....' || session_id, service, environment) as session,
        service,
        release,
        first_input_tokens,
        {is_picked} as is_picked,
        row_number() over (partition by session order by started_at, turn_id) as place
    from turns
    where session_id is not null
        and started_at >= coalesce($since::timestamp, '-infinity')
        and started_at < coalesce($until::timestamp, 'infinity')
),

places as (
    select
        service,
        release,
        place + coalesce(earlier_turns, 0) as turn_index,
        count(*) as turns,
        avg(placed.first_input_tokens) as first_input_tokens,
        sum(count(*)) over (partition by service, release) as release_turns
    from placed
    left join earlier using (session)
    where is_picked and turn_index <= 30 and placed.first_input_tokens is not null
    group by service, release, turn_index
)

select service, release, turn_index, turns, first_input_tokens
from places
qualify dense_rank() over (order by release_turns desc, service, release) <= 8
order by service, release, turn_index
