"""Round times for an axis in any zone. Vega knows only UTC and the browser's own."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count

from turnscope_dashboard.clock import Clock

_MOST = 9
_STEPS = [
    *(timedelta(seconds=each) for each in (10, 15, 30)),
    *(timedelta(minutes=each) for each in (1, 2, 5, 10, 15, 30)),
    *(timedelta(hours=each) for each in (1, 2, 3, 6, 12)),
    *(timedelta(days=each) for each in (1, 2, 3, 7, 14)),
]
_MONTH = timedelta(days=30)
_MONDAY = datetime(2024, 1, 1)


def ticks(start: datetime, end: datetime, clock: Clock) -> dict[datetime, str]:
    """Each tick in UTC, with its label."""
    first, length = clock.local(start).replace(tzinfo=None), end - start
    step = next((step for step in _STEPS if length <= step * _MOST), None)
    found = {}
    for wall in _by_step(first, step) if step else _by_month(first, length):
        if (moment := clock.utc(wall)) > end:
            break
        if moment >= start:
            found[moment] = _label(clock.local(moment), has_day=bool(step))
    return found


def _by_step(first: datetime, step: timedelta) -> Iterator[datetime]:
    return (_MONDAY + index * step for index in count((first - _MONDAY) // step))


def _by_month(first: datetime, length: timedelta) -> Iterator[datetime]:
    least = length // (_MONTH * _MOST) + 1
    step = next((each for each in (1, 2, 3, 6) if each >= least), -(-least // 12) * 12)
    months = count((12 * first.year + first.month - 1) // step * step, step)
    return (datetime(month // 12, month % 12 + 1, 1) for month in months)


def _label(local: datetime, has_day: bool) -> str:
    if local.second:
        return f"{local:%H:%M:%S}"
    if local.hour or local.minute:
        return f"{local:%H:%M}"
    return f"{local:%b %d}" if has_day else f"{local:%b %Y}"
