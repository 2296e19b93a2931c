"""The connector's CPU per pass, export included, as a share of ADK's own with an instant model.

A machine's speed drifts from second to second, so an app with the connector and one without take
turns every three passes, each on its own event loop. Each pays for collecting its own garbage, and
the connector for exporting each batch. The clock is the process's CPU time, so the export thread
counts. A round gives one ratio of the two sums, and the median round is reported.
"""

import asyncio
import gc
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import count
from statistics import median, quantiles

from benchmarks.instant_agent import instant_runner, run_turn
from benchmarks.results import require_equal
from turnscope import ExportConfig, GuardedConnector

TARGET = 0.15
ROUNDS = 11
_EVENTS_AT_A_TIME = 6  # a call and its result for each of three passes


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
    return [_measure(*case, rounds) for case in cases]


class _Side:
    def __init__(self, passes: int, connector: GuardedConnector | None) -> None:
        self.runner = instant_runner(passes, connector)
        self.loop = asyncio.new_event_loop()
        self.cpu_seconds = 0.0

    def pay_for(self, work: Callable[[], object]) -> None:
        began = time.process_time()
        work()
        self.cpu_seconds += time.process_time() - began

    def begin_turn(self) -> asyncio.Task[None]:
        events = count(1)

        def pause_now_and_then() -> None:
            if next(events) % _EVENTS_AT_A_TIME == 0:
                self.loop.stop()

        turn = self.loop.create_task(run_turn(self.runner, on_event=pause_now_and_then))
        turn.add_done_callback(lambda _: self.loop.stop())
        return turn

    def close(self) -> None:
        self.loop.close()


def _turn_on_each(sides: Sequence[_Side]) -> None:
    turns = {side: side.begin_turn() for side in sides}
    while turns:
        for side, turn in list(turns.items()):
            side.pay_for(side.loop.run_forever)
            if turn.done():
                turns.pop(side).result()
                side.pay_for(partial(gc.collect, 1))


def _measure(case: str, passes: int, turns_per_batch: int, rounds: int) -> Result:
    turns = 40 if turns_per_batch == 1 else turns_per_batch
    # No timer, or a busy machine would cut the batches short.
    export = ExportConfig(flush_interval_seconds=3600)
    pairs = []
    with (
        tempfile.TemporaryDirectory() as store,
        GuardedConnector(store, export=export) as connector,
        closing(_Side(passes, None)) as bare_side,
        closing(_Side(passes, connector)) as observed,
    ):
        for _ in range(rounds + 1):
            # Else a scan of all that was imported lands on one side by chance, and outweighs all.
            gc.collect()
            gc.freeze()
            bare_side.cpu_seconds = observed.cpu_seconds = 0.0
            for turn in range(1, turns + 1):
                _turn_on_each((bare_side, observed) if turn % 2 else (observed, bare_side))
                if turn % turns_per_batch == 0:
                    observed.pay_for(connector.flush)
            own, added = bare_side.cpu_seconds, observed.cpu_seconds - bare_side.cpu_seconds
            pairs.append((own * 1000 / (turns * passes), added * 1000 / (turns * passes)))
        spans = (rounds + 1) * turns * 2 * passes
        require_equal("Exported spans", connector.counters.exported, spans)
    gc.unfreeze()
    del pairs[0]  # it paid for imports and caches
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
