"""Times each page's queries over a whole store. Release 0.1.0 runs this file too, as a script."""

import os
import sys
import time
from datetime import timedelta
from functools import partial
from statistics import median
from typing import TYPE_CHECKING

import msgspec

from benchmarks.processes import peak_megabytes
from turnscope_analysis.metrics import PAGES

if TYPE_CHECKING or __name__ != "__main__":
    from turnscope_analysis.metrics import metric_query, run_queries
    from turnscope_analysis.pipeline import open_snapshot
    from turnscope_core.settings import Settings
else:  # as the release names them
    from turnscope_collector.settings import Settings

    from turnscope_analysis.metrics import answer_all as run_queries
    from turnscope_analysis.metrics import question as metric_query
    from turnscope_analysis.store import open_snapshot


class PageTimes(msgspec.Struct):
    seconds: dict[str, float]
    copying_seconds: float
    megabytes: float
    totals: tuple[int, float]  # turns and dollars

    @property
    def slowest(self) -> float:
        return max(self.seconds.values())


def measure(store: str, repeats: int, *, with_history: bool = False) -> PageTimes:
    with open_snapshot(store, Settings()) as snapshot:
        ask, began = partial(run_queries, snapshot), time.perf_counter()
        if with_history:
            from turnscope_analysis.metrics.history import History

            history = History(snapshot)
            history.wait()
            ask = partial(ask, cursor_for=history.cursor)
        copying, seconds = time.perf_counter() - began, {}
        snapshot.rows("from incidents")
        for page, names in (PAGES | {"filter bar": ("extent", "choices")}).items():
            queries, times = [metric_query(name, step=timedelta(days=7)) for name in names], []
            for _ in range(repeats):
                began = time.perf_counter()
                ask(queries)
                times.append(time.perf_counter() - began)
            seconds[page] = median(times)
        [[totals]] = ask([metric_query("totals")])
    found = totals["turns"], round(totals["cost_usd"], 4)
    return PageTimes(seconds, copying, peak_megabytes(os.getpid()), found)


if __name__ == "__main__":
    print(msgspec.json.encode(measure(sys.argv[1], int(sys.argv[2]))).decode())
