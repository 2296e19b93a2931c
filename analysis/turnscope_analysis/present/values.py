"""How a value is written for people, by its unit."""

import math

from turnscope_core.text import UNKNOWN, dollars, duration


def format_value(value: float | None, unit: str) -> str:
    """Write a value in `usd`, `ms`, `share` or `ratio`. Any other unit is a plain number."""
    if value is None or math.isnan(value):
        return UNKNOWN
    if unit == "usd":
        return dollars(value)
    if unit == "ms":
        return duration(value)
    if unit == "share":
        return percent(value)
    if unit == "ratio":
        return f"{value:.2f}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}".removesuffix(".0")


def percent(share: float | None) -> str:
    """Whole percents, with a decimal near the ends. Only none reads 0%, and only all 100%."""
    if share is None or math.isnan(share):
        return UNKNOWN
    share = round(share, 9)  # sums of doubles miss 0 and 1
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.095 or 0.995 <= share < 1 else f"{share:.0%}"
