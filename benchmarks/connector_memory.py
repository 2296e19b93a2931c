"""The connector's memory over 20,000 turns, of which a tenth are cancelled and a tenth left."""

import asyncio
import gc
import logging
import os
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass

from google.adk.agents import LlmAgent

from benchmarks.instant_agent import InstantModel, instant_runner, run_turn
from benchmarks.processes import peak_megabytes
from turnscope import Budget, GuardedConnector

TURNS = 20_000
SAMPLES = 10


@dataclass(frozen=True)
class Result:
    turns: list[int]
    objects: list[int]  # tracked by the garbage collector
    peak_megabytes: list[float]  # resident
    outcomes: dict[str, int]

    @property
    def growth(self) -> float:
        """Peak memory at the end ÷ that after the first tenth of the turns."""
        return self.peak_megabytes[-1] / self.peak_megabytes[0]


def run(turns: int = TURNS) -> Result:
    logging.getLogger("google_adk").setLevel(logging.ERROR)  # it warns of each cancellation
    return asyncio.run(_measure(turns))


async def _measure(turns: int) -> Result:
    outcomes: Counter[str] = Counter()
    result = Result([], [], [], outcomes)
    with (
        tempfile.TemporaryDirectory() as store,
        GuardedConnector(
            store,
            budget=Budget(max_passes=8),
            on_loop="stop",
            on_turn=lambda report: outcomes.update([report.outcome]),
        ) as connector,
    ):
        runner = instant_runner(2, connector)
        assert isinstance(runner.agent, LlmAgent)
        model = runner.agent.model
        assert isinstance(model, InstantModel)
        for number in range(1, turns + 1):
            if number % 10 == 3:
                model.caller = asyncio.create_task(run_turn(runner))
                await asyncio.wait([model.caller])
                model.caller = None
            else:  # in this one long-lived task, where a leak would gather
                await run_turn(runner, read_all=number % 10 != 7)
            if number % (turns // SAMPLES) == 0:
                connector.flush()
                gc.collect()
                result.turns.append(number)
                result.objects.append(len(gc.get_objects()))
                result.peak_megabytes.append(peak := peak_megabytes(os.getpid()))
                progress = f"{number:>6,} turns: {result.objects[-1]:,} objects, peak {peak:.0f} MB"
                print(progress, file=sys.stderr)
    return result


if __name__ == "__main__":
    measured = run()
    print(f"Growth: {measured.growth:.3f}×. Reports: {dict(measured.outcomes)}")
