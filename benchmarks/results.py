"""The table that a run prints."""

import os
import platform
import re
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path


class BenchmarkError(Exception):
    """A measurement cannot be trusted, or cannot be made."""


@dataclass(frozen=True)
class Row:
    measure: str
    value: float
    unit: str  # with its space, if it takes one
    detail: str = ""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def target(self) -> str:
        if self.at_most is not None:
            return f"at most {self.at_most:g}{self.unit}"
        return "" if self.at_least is None else f"at least {self.at_least:g}{self.unit}"

    @property
    def verdict(self) -> str:
        is_over = self.at_most is not None and self.value > self.at_most
        is_under = self.at_least is not None and self.value < self.at_least
        return "**missed**" if is_over or is_under else self.target and "met"


def figure(value: float) -> str:
    """Three significant digits, and never an exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def count(value: int) -> str:
    return f"{value / 1e6:.3g}M" if value >= 999_500 else f"{value:,}"


def markdown(rows: Iterable[Row]) -> str:
    lines = ["| Measure | Result | Target | | Detail |", "|---|---|---|---|---|"]
    for row in rows:
        cells = row.measure, figure(row.value) + row.unit, row.target, row.verdict, row.detail
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}), "
        f"{memory:.0f} GiB, Linux, Python {platform.python_version()}, "
        f"DuckDB {version('duckdb')}, pyarrow {version('pyarrow')}"
    )


def require_equal(what: str, found: object, expected: object) -> None:
    """A quick wrong answer is worth nothing."""
    if found != expected:
        raise BenchmarkError(f"{what}: found {found}, expected {expected}.")
