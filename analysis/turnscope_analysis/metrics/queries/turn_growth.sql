-- One row per band of history growth within a finished turn of several passes.
with bands (band, low, high) as (
    values ('<1', 0, 1), ('1–1.1', 1, 1.1), ('1.1–1.25', 1.1, 1.25), ('1.25–1.5', 1.25, 1.5),
        ('1.5–2', 1.5, 2), ('2–3', 2, 3), ('3–5', 3, 5), ('5–10', 5, 10), ('10+', 10, 1e18)
),

counts as (
    select band, count(*) as turns
    from picked_turns
    join bands on history_growth >= low and history_growth < high
    where not is_open and pass_count > 1
    group by band
)

select band, coalesce(turns, 0) as turns
from bands
left join counts using (band)
where exists (from counts)
order by low
