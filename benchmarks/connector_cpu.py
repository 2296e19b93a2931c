"""The connector's CPU per pass, export included, as a share of ADK's own with an instant model.

A machine's speed drifts from second to second, so turns with and without the connector alternate
one by one. Each pays for collecting its own garbage, and the connector for exporting each batch.
The clock is the process's CPU time, so the export thread counts. A round gives one ratio of the two
sums, and the median round is reported.
"""

import asyncio
import gc
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median, quantiles

from google.adk.runners import InMemoryRunner

from benchmarks.instant_agent import instant_runner, run_turn
from benchmarks.results import require_equal
from turnscope import ExportConfig, GuardedConnector

TARGET = 0.15
ROUNDS = 11


@dataclass(frozen=True)
class Result:
    case: str
    adk_ms: float  # per pass
    connector_ms: float
    share: float
    quartiles: tuple[float, float]


def run(rounds: int = ROUNDS) -> list[Result]:
    cases = (
        ("3-pass turns, full batches", 3, 100),
        ("100-pass turns, full batches", 100, 2),
        ("3-pass turns, one turn a batch", 3, 1),
    )
    return [asyncio.run(_measure(*case, rounds)) for case in cases]


async def _measure(case: str, passes: int, turns_per_batch: int, rounds: int) -> Result:
    batches = 40 if turns_per_batch == 1 else 1
    # No timer, or a busy machine would cut the batches short.
    export = ExportConfig(flush_interval_seconds=3600)
    with (
        tempfile.TemporaryDirectory() as store,
        GuardedConnector(store, export=export) as connector,
    ):
        runners = instant_runner(passes, None), instant_runner(passes, connector)
        measured = [
            await _round(runners, connector, batches, turns_per_batch) for _ in range(rounds + 1)
        ]
        require_equal("Dropped spans", connector.counters.dropped, 0)
    to_ms_a_pass = 1000 / (batches * turns_per_batch * passes)
    # The first round pays for imports and caches.
    pairs = [(bare * to_ms_a_pass, (seen - bare) * to_ms_a_pass) for bare, seen in measured[1:]]
    low, share, high = quantiles([extra / bare for bare, extra in pairs], n=4)
    bare, extra = (median(column) for column in zip(*pairs, strict=True))
    return Result(case, bare, extra, share, (low, high))


async def _round(
    runners: Sequence[InMemoryRunner], connector: GuardedConnector, batches: int, turns: int
) -> list[float]:
    """The CPU seconds of the bare runner, and of the observed one."""
    spent = [0.0, 0.0]
    for batch in range(batches):
        for turn in range(turns):
            for side in (0, 1) if (batch + turn) % 2 else (1, 0):
                began = time.process_time()
                await run_turn(runners[side])
                gc.collect(1)
                spent[side] += time.process_time() - began
        began = time.process_time()
        connector.flush()
        spent[1] += time.process_time() - began
    return spent


if __name__ == "__main__":
    print(f"Target at full batches: {TARGET:.0%} of ADK's own CPU")
    for result in run():
        print(
            f"{result.case}: {result.share:.1%} "
            f"(quartiles {result.quartiles[0]:.1%} to {result.quartiles[1]:.1%}), "
            f"{result.connector_ms:.2f} ms beside ADK's {result.adk_ms:.2f} ms a pass"
        )
