-- One row per incident and thing that changed as it began: release, model, instruction or tools.
-- The start is known only to within some turns, so "as it began" is 2 hours or 40 turns either way.
with placed as (
    select
        nearby.* exclude (labels),
        first_hour,
        detected_hour,
        previous_last_hour,
        row_number() over (partition by incident_id order by started_at, turn_id)
            - count(*) filter (hour < first_hour) over (partition by incident_id) as distance
    from nearby_turns as nearby
    join (select distinct incident_id, first_hour, detected_hour, previous_last_hour from watched_hours)
        using (incident_id)
    where is_near_onset
),

settings as materialized (
    select
        incident_id,
        started_at,
        distance,
        case
            when distance < -40 and hour < first_hour - interval 2 hour
                or hour <= previous_last_hour then 'before'
            when hour <= detected_hour and (distance <= 40 or hour <= first_hour + interval 1 hour)
                then 'onset'
            else 'after'
        end as phase,
        unnest(['release', 'model', 'instruction', 'tools']) as what,
        unnest([release, model, instruction_fingerprint, tools_fingerprint]) as value
    from placed
),

arrivals as (
    select incident_id, what, value, min(started_at) as changed_at, min(distance) as distance
    from settings
    where phase = 'onset' and value is not null
    group by incident_id, what, value
    -- An instruction that differs from turn to turn has many values, and none is a change.
    qualify count(*) over (partition by incident_id, what) <= 10
),

shares as (
    select
        incident_id,
        what,
        arrivals.value as current,
        changed_at,
        arrivals.distance,
        mode(settings.value order by started_at desc) filter (
            started_at < changed_at and settings.value <> current
                and settings.distance >= arrivals.distance - 20
        ) as previous,
        count(settings.value) filter (started_at < changed_at) as turns_before,
        avg((settings.value = current)::int) filter (started_at < changed_at) as share_before,
        avg((settings.value = current)::int) filter (
            started_at >= changed_at and settings.distance > 0
        ) as share_after
    from arrivals
    join settings using (incident_id, what)
    group by incident_id, what, current, changed_at, arrivals.distance
)

select incident_id, what, previous, current, changed_at
from shares
where turns_before >= 15 and previous is not null and (
    -- It is new and takes some of the turns, or it was on trial and now takes most.
    share_before = 0 and share_after >= if(what = 'release', 0.1, 0.3)
    or share_before < 0.2 and share_after >= 0.6
)
qualify row_number() over (partition by incident_id, what order by abs(distance), current) = 1
