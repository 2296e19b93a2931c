"""Charts over categories or counts, not time."""

from collections.abc import Sequence

import altair as alt

from turnscope_analysis.sql import Row
from turnscope_dashboard.charts import parts
from turnscope_dashboard.markup import notice

_HEIGHT = 280


def columns(points: Sequence[Row], across: str, title: str, unit: str) -> None:
    """Draw vertical bars, in the order given."""
    if _are_known(points):
        axis = alt.Axis(title=across, labelAngle=0, labelOverlap="parity", labelSeparation=6)
        bars = parts.chart_of(points).mark_bar(width=alt.RelativeBandSize(0.85))
        encoded = bars.encode(
            x=alt.X("label:N", sort=parts.labels(points), axis=axis),
            y=alt.Y("value:Q", axis=parts.value_axis(unit)),
            color=parts.colours(points),
            tooltip=parts.tooltip(across, title),
        )
        parts.draw([encoded], title, _HEIGHT)


def rows(points: Sequence[Row], name: str, title: str, unit: str, colours: dict[str, str]) -> None:
    """Draw horizontal bars, in the order given, each stacked in the order of `colours`."""
    if _are_known(points):
        placed = [each | {"place": list(colours).index(each["series"])} for each in points]
        known = [each for each in placed if each["value"]] or placed
        bars = parts.chart_of(known).mark_bar(height=alt.RelativeBandSize(0.75))
        encoded = bars.encode(
            y=alt.Y(
                "label:N", sort=parts.labels(points), axis=alt.Axis(title=None, labelLimit=200)
            ),
            x=alt.X("value:Q", axis=parts.value_axis(unit)),
            color=parts.colours(known, colours),
            order="place:Q",
            tooltip=parts.tooltip(name, title, has_series=True),
        )
        parts.draw([encoded], title, height=90 + 30 * len(parts.labels(known)))


def curves(points: Sequence[Row], across: str, title: str, unit: str) -> None:
    """One line for each series, over the whole numbers in `at`."""
    if _are_known(points):
        axis = alt.Axis(title=across, tickMinStep=1, format="d", grid=False)
        base = parts.chart_of(points).encode(
            x=alt.X("at:Q", axis=axis, scale=alt.Scale(zero=False, nice=False, padding=10)),
            y=alt.Y("value:Q", axis=parts.value_axis(unit)),
            color=parts.colours(points),
            tooltip=parts.tooltip(across, title, has_series=bool(points[0]["series"])),
        )
        parts.draw([base.mark_line(), base.mark_circle(size=45, opacity=1)], title, _HEIGHT)


def long_tail(points: Sequence[Row], across: str, title: str, colours: dict[str, str]) -> None:
    """Counts over the whole numbers in `at`, on a scale where one shows beside a million.

    Series stand side by side, because a stack would misread on that scale.
    """
    if not _are_known(points):
        return
    bars = []
    for each in points:
        neighbours = [other for other in points if other["at"] == each["at"]]
        width = 0.86 / len(neighbours)
        left = each["at"] - 0.43 + width * neighbours.index(each)
        bars.append(each | {"at": left, "until": left + width})
    ticks = alt.Axis(title=None, values=[10**power for power in range(10)], labelOverlap=False)
    axis = alt.Axis(title=across, tickMinStep=1, format="d", grid=False)
    encoded = (
        parts.chart_of(bars)
        .mark_rect()
        .encode(
            x=alt.X("at:Q", axis=axis, scale=alt.Scale(zero=False, nice=False, padding=6)),
            x2="until:Q",
            y=alt.Y("value:Q", scale=alt.Scale(type="symlog", zero=True), axis=ticks),
            y2=alt.datum(0),
            color=parts.colours(bars, colours),
            tooltip=parts.tooltip(across, title, has_series=True),
        )
    )
    parts.draw([encoded], f"{title} by {across.lower()}", _HEIGHT)


def _are_known(points: Sequence[Row]) -> bool:
    if all(each["value"] is None for each in points):
        notice("Not known for any of these turns.")
        return False
    return True
