"""Tells the times that can be believed from those of a sender whose clock is far off.

Such turns stay in every table and total. They only have no say in where a store begins and ends.
"""

from collections.abc import Callable

# No agent sent traces before 2020. A wrong time zone puts a clock less than a day ahead.
_IS_POSSIBLE = (
    "(started_at between timestamp '2020-01-01' "
    "and make_timestamp(epoch_us(now())) + interval 1 day)"
)


def _believed_extent(turns: str) -> str:
    """SQL for one row: `turns`, the `first_at` and `last_at` of those believed, and the `strays`.

    Up to 10 turns are not believed either if half a year lies between them and 10 times as many.
    If no time is possible, as with a made-up clock, all are taken as they are.
    """
    return f"""
with days as (
    select
        {_IS_POSSIBLE} as is_possible,
        count(*) as turns,
        min(started_at) as first_at,
        max(started_at) as last_at
    from {turns}
    group by is_possible, started_at::date
),

placed as (
    select
        *,
        sum(turns) over in_order - turns as earlier,
        earlier <= least(10, (sum(turns) over (partition by is_possible) - earlier) / 10)
            and first_at > lag(last_at) over in_order + interval 180 day as follows_strays
    from days
    window in_order as (partition by is_possible order by first_at)
),

judged as (
    select
        *,
        is_possible = bool_or(is_possible) over ()
            and not coalesce(first_at < max(first_at) filter (follows_strays) over alike, false)
            as is_believed
    from placed
    window alike as (partition by is_possible)
)

select
    coalesce(sum(turns), 0)::bigint as turns,
    min(first_at) filter (is_believed) as first_at,
    max(last_at) filter (is_believed) as last_at,
    coalesce(sum(turns) filter (not is_believed), 0)::bigint as strays
from judged"""


FRAGMENTS: dict[str, str | Callable[[str], str]] = {
    "is_possible_time": _IS_POSSIBLE,
    "believed_extent": _believed_extent,
    # When something, such as a release, first appeared.
    "first_seen_at": f"coalesce(min(started_at) filter (where {_IS_POSSIBLE}), min(started_at))",
}
