"""Lays a chart out for SVG: bars for the values, and a stepped line for the usual."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from turnscope_analysis.present.documents.blocks import Chart
from turnscope_analysis.present.values import format_value

_LEFT, _RIGHT, _TOP, _BOTTOM = 68, 772, 10, 140
_ROOM_FOR_A_LABEL = 105
_LEAST_MARKED = 3  # the height of a marked bar
_LETTER = 7  # wide enough for a digit of an axis label


class Bar(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    is_marked: bool
    tip: str


@dataclass(frozen=True)
class Plot:
    bars: list[Bar]
    usual: str  # a path
    levels: list[tuple[float, str]]
    times: list[tuple[float, str]]
    left: int = _LEFT
    right: int = _RIGHT
    bottom: int = _BOTTOM


def plot(chart: Chart) -> Plot:
    highest = max(max(point.value or 0, point.usual or 0) for point in chart.points)
    step = _round_step(highest / 3 or 1)
    steps = max(math.ceil(highest / step - 1e-9), 1)
    slot = (_RIGHT - _LEFT) / chart.slots

    def level(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * value / (step * steps), 1)

    bars, usual = [], ""
    times: list[tuple[float, str]] = []
    for point in chart.points:
        x = round(_LEFT + (_RIGHT - _LEFT) * point.position, 1)
        tip = f"{point.label}: {format_value(point.value, chart.unit)}"
        if point.usual is not None:
            tip += f", usually {format_value(point.usual, chart.unit)}"
            usual += f"{'L' if usual else 'M'}{x} {level(point.usual)}h{slot:.1f}"
        if point.value is not None and (point.value or point.is_marked):
            # A silence is all zeros, which would leave nothing to mark.
            y = min(level(point.value), _BOTTOM - _LEAST_MARKED * point.is_marked)
            width = round(max(slot * 0.85, 0.8), 1)
            bars.append(Bar(x, y, width, round(_BOTTOM - y, 1), point.is_marked, tip))
        last_label_at = _RIGHT - _LETTER * len(point.label)
        if (not times or x - times[-1][0] >= _ROOM_FOR_A_LABEL) and x <= last_label_at:
            times.append((x, point.label))
    levels = [(level(n * step), format_value(n * step, chart.unit)) for n in range(steps + 1)]
    return Plot(bars, usual, levels, times)


def _round_step(least: float) -> float:
    magnitude = 10.0 ** math.floor(math.log10(least))
    return next(size * magnitude for size in (1, 2, 5, 10) if size * magnitude >= least)
