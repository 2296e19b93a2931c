"""95% confidence intervals for the difference between two independent estimates."""

from math import hypot, sqrt
from typing import NamedTuple

_Z = 1.959964


class Estimate(NamedTuple):
    value: float
    variance: float
    units: int  # the independent sessions that it rests on
    base: float  # its denominator


def mean_difference(before: Estimate, after: Estimate) -> tuple[float, float]:
    """Return Welch's interval for the difference of two means."""
    difference, variance = after.value - before.value, before.variance + after.variance
    if variance <= 0:
        return difference, difference
    freedom = 1 / sum(
        (side.variance / variance) ** 2 / (side.units - 1) for side in (before, after)
    )
    margin = _student(freedom) * sqrt(variance)
    return difference - margin, difference + margin


def share_difference(before: Estimate, after: Estimate) -> tuple[float, float]:
    """Return Newcombe's interval, which holds for rare events and for none at all."""
    # Events that come together in sessions are worth fewer trials. The side with fewer events
    # shows less of that, so both take the larger effect; with no events, the largest possible.
    effects = [
        side.variance * side.base / (side.value * (1 - side.value))
        for side in (before, after)
        if 0 < side.value < 1
    ]
    (before_below, before_above), (after_below, after_above) = (
        _wilson(side.value, side.base / max(1, *effects) if effects else side.units)
        for side in (before, after)
    )
    difference = after.value - before.value
    low, high = hypot(after_below, before_above), hypot(after_above, before_below)
    return difference - low, difference + high


def _wilson(share: float, trials: float) -> tuple[float, float]:
    """Return how far Wilson's interval reaches below and above the share."""
    spread = share * (1 - share)
    centre = (share + _Z**2 / (2 * trials)) / (1 + _Z**2 / trials)
    margin = _Z * sqrt(spread / trials + _Z**2 / (4 * trials**2)) / (1 + _Z**2 / trials)
    return share - (centre - margin), centre + margin - share


def _student(freedom: float) -> float:
    """The 97.5th percentile of Student's t, by Fisher's expansion: within 0.1% from 9 degrees."""
    return _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)
