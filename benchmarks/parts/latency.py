"""`serve` at a steady rate, with a reader beside it: how soon a span is safe, and how soon seen."""

import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np

from benchmarks import senders
from benchmarks.load.recording import recording
from benchmarks.plan import Plan, progress
from benchmarks.processes import SPAWN
from benchmarks.results import Row, require_equal
from benchmarks.serving import SENDERS, serving, turns_and_passes
from turnscope_analysis.pipeline import open_snapshot
from turnscope_core.settings import Settings

SPANS_PER_SECOND = 10_000
SECONDS = 40
_READ_EVERY_SECONDS = 1.3  # out of step with maintenance


def run(plan: Plan) -> Iterator[Row]:
    load = recording(plan, plan.scaled(SPANS_PER_SECOND * SECONDS))
    progress(f"serve: {SPANS_PER_SECOND:,} spans a second")
    sent: list[senders.Sent] = []
    delays = []
    with (
        serving(plan) as served,
        ThreadPoolExecutor(1) as pool,
        ProcessPoolExecutor(1, SPAWN) as reader,
    ):
        before = reader.submit(turns_and_passes, served.store).result()
        sending = pool.submit(
            senders.send,
            load,
            served.http,
            senders=SENDERS,
            spans_per_second=SPANS_PER_SECOND,
            on_sent=sent.append,
        )
        while not sending.done():
            wait([sending], _READ_EVERY_SECONDS)
            if newest := next((each for each in reversed(sent) if each.entry.ended_trace), None):
                began = time.perf_counter()
                reader.submit(_read, served.store, newest.entry.ended_trace).result()
                delays.append(newest.seconds + time.perf_counter() - began)
        sending.result()
        served.require_stored(load, before)
    pace = f"at {SPANS_PER_SECOND:,} spans/s"
    middle, p99 = np.percentile([each.seconds * 1000 for each in sent], [50, 99])
    detail = f"median {middle:.0f} ms, over {len(sent):,} requests"
    yield Row(f"Acknowledging 512 spans {pace}, p99", p99, " ms", detail, at_most=100)
    detail = f"median {np.median(delays):.2f} s, over {len(delays)} reads"
    yield Row(f"A span showing in `turns` {pace}, slowest", max(delays), " s", detail, at_most=3)


def _read(store: Path, trace_id: str | None) -> None:
    """A read waits for all that was acknowledged before it, so the first must find the turn."""
    with open_snapshot(store, Settings()) as snapshot:
        found = snapshot.rows("select outcome from turns where trace_id = ?", [trace_id])
    require_equal(f"Turns of trace {trace_id}", found, [{"outcome": "answered"}])
