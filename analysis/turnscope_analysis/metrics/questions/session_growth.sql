-- One row per place in a session, up to the 30th, for the 8 busiest releases: the history sent.
with placed as (
    -- Places count from a week before the range. session_turns would read the whole store.
    select
        turn_id,
        row_number() over (
            partition by session_id, service, environment order by started_at, turn_id
        ) as turn_index
    from turns
    where session_id in (select session_id from picked_turns)
        and started_at >= coalesce($since::timestamp - interval 7 day, timestamp '1970-01-01')
),

places as (
    select
        service,
        release,
        turn_index,
        count(*) as turns,
        avg(first_input_tokens) as first_input_tokens,
        sum(count(*)) over (partition by service, release) as release_turns
    from picked_turns
    join placed using (turn_id)
    where turn_index <= 30 and picked_turns.first_input_tokens is not null
    group by service, release, turn_index
)

select service, release, turn_index, turns, first_input_tokens
from places
qualify dense_rank() over (order by release_turns desc, service, release) <= 8
order by service, release, turn_index
