"""The connector's CPU inside a real ADK app."""

from collections.abc import Iterator
from functools import partial

from benchmarks import connector_cpu
from benchmarks.plan import Plan, progress
from benchmarks.processes import measure_call
from benchmarks.results import Row


def run(plan: Plan) -> Iterator[Row]:
    progress("The connector's CPU")
    rounds = plan.scaled(connector_cpu.ROUNDS, at_least=2)
    for result in measure_call(partial(connector_cpu.run, rounds))[0]:
        low, high = result.quartiles
        yield Row(
            f"The connector's CPU ÷ ADK's: {result.case}",
            result.share * 100,
            "%",
            f"{result.connector_ms:.2f} ms a pass beside {result.adk_ms:.2f}; "
            f"quartiles {low:.0%} to {high:.0%}",
            at_most=result.case.target and result.case.target * 100,
        )
