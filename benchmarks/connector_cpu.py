"""The connector's CPU per pass, export included, as a share of ADK's own with an instant model.

Rounds with and without the connector alternate in one process, and the median of their ratios is
reported. The clock is the process's CPU time, so the export thread counts.
"""

import asyncio
import gc
import tempfile
import time
from dataclasses import dataclass
from statistics import median, quantiles

from benchmarks.instant_agent import instant_runner, run_turn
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

    async def cpu_per_pass(connector: GuardedConnector | None) -> float:
        runner = instant_runner(passes, connector)
        gc.collect()
        began = time.process_time()
        for _ in range(batches):
            for _ in range(turns_per_batch):
                await run_turn(runner)
            if connector:
                connector.flush()
        return (time.process_time() - began) * 1000 / (batches * turns_per_batch * passes)

    # No timer, or a busy machine would cut the batches short.
    export = ExportConfig(flush_interval_seconds=3600)
    with (
        tempfile.TemporaryDirectory() as store,
        GuardedConnector(store, export=export) as connector,
    ):
        await cpu_per_pass(connector)  # imports and caches
        pairs = []
        for number in range(rounds):
            order = (None, connector) if number % 2 else (connector, None)
            cpu = {each: await cpu_per_pass(each) for each in order}
            pairs.append((cpu[None], cpu[connector] - cpu[None]))
    low, share, high = quantiles([extra / bare for bare, extra in pairs], n=4)
    bare, extra = (median(column) for column in zip(*pairs, strict=True))
    return Result(case, bare, extra, share, (low, high))


if __name__ == "__main__":
    print(f"Target at full batches: {TARGET:.0%} of ADK's own CPU")
    for result in run():
        print(
            f"{result.case}: {result.share:.1%} "
            f"(quartiles {result.quartiles[0]:.1%} to {result.quartiles[1]:.1%}), "
            f"{result.connector_ms:.2f} ms beside ADK's {result.adk_ms:.2f} ms a pass"
        )
