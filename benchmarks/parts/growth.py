"""Maintaining 1M passes and 10M, from the inbox to merged tables. It makes the cached stores."""

from collections.abc import Iterator

from benchmarks.plan import Plan
from benchmarks.results import Row, count
from benchmarks.stores import store

SMALL, LARGE = 1_000_000, 10_000_000


def run(plan: Plan) -> Iterator[Row]:
    large, small = (store(plan, passes, afresh=True) for passes in (LARGE, SMALL))
    for built in (small, large):
        detail = (
            f"{count(built.spans)} spans, {built.maintaining}, {built.size / 1e6:,.0f} MB stored"
        )
        yield Row(
            f"Maintaining {built} over {built.days} days", built.maintaining.seconds, " s", detail
        )
    data = round(large.passes / small.passes, 1)
    growth = large.maintaining.cpu_seconds / small.maintaining.cpu_seconds
    yield Row(f"Its CPU, with {data:g}× the data", growth, "×", at_most=data)
    growth = large.maintaining.peak_megabytes / small.maintaining.peak_megabytes
    yield Row(f"Its memory, with {data:g}× the data", growth, "×", at_most=data)
