"""Kills writers and maintainers at random moments while readers check every snapshot.

python -m tests.support.store_crashes STORE KILLS
"""

import multiprocessing
import os
import random
import sys
import time
from pathlib import Path
from tempfile import NamedTemporaryFile

import pyarrow as pa

from tests.support.stores import LOOKUP, NO_SETTINGS
from tests.support.traces import Trace, spans
from turnscope_analysis.pipeline import Maintainer, open_snapshot
from turnscope_analysis.store import compaction, lock
from turnscope_analysis.store.manifest import latest_manifest
from turnscope_ingest.storage import inbox

# A trace is five spans with two passes. The last pass comes in a file of its own.
_COUNTS = """
    select trace_id, spans, distinct_spans, turns, passes
    from (
        select trace_id, count(*) spans, count(distinct span_id) distinct_spans
        from spans group by 1
    )
    full join (select trace_id, count(*) turns from turns group by 1) using (trace_id)
    full join (select trace_id, count(*) passes from passes group by 1) using (trace_id)
"""


def write(store, acknowledged):
    inbox._MERGE_COUNT = 3
    trace, writer = Trace(), inbox.MergingInbox(store)
    trace.adk_turn([LOOKUP, []])
    template = spans(trace)
    while True:
        trace_id = os.urandom(16).hex()
        rows = template.set_column(0, "trace_id", pa.array([trace_id] * 5))
        for part in (rows[:4], rows[3:]):
            writer.put(part)
            time.sleep(0.1)
        with acknowledged.open("a") as log:
            log.write(f"{trace_id}\n")


def keep_maintaining(store, takes_lock):
    lock.LEASE_SECONDS, compaction.FAN_IN = 2, 3
    with Maintainer(store, NO_SETTINGS) as maintainer:
        while True:
            if takes_lock:
                maintainer.run()
            else:  # a rival, as when a lease has lapsed
                maintainer.manifest = latest_manifest(maintainer.files)
                maintainer.drain()
                maintainer.compact()
            time.sleep(0.05)


def check(store, acknowledged):
    due = acknowledged.read_text().split("\n")[:-1]
    with open_snapshot(store, NO_SETTINGS) as snapshot:
        found = {row[0]: row[1:] for row in snapshot.execute(_COUNTS).fetchall()}
    assert set(found.values()) <= {(5, 5, 1, 2), (4, 4, 1, 1)}, found
    assert all(found.get(trace_id) == (5, 5, 1, 2) for trace_id in due), "a span was lost"
    return len(due)


def keep_reading(store, acknowledged, stop, reads):
    lock.LEASE_SECONDS = 2
    while not stop.is_set():
        check(store, acknowledged)
        reads.value += 1
        time.sleep(0.2)


def _run_with(environment, target, *arguments):
    os.environ.update(environment)  # the fork server may have been started by an earlier test
    target(*arguments)


def run(store, acknowledged, kills, seed=0):
    """Returns the number of acknowledged traces, and of reads."""
    inbox.Inbox(store).create()
    acknowledged.touch()
    context, chance = multiprocessing.get_context("forkserver"), random.Random(seed)
    context.set_forkserver_preload(["tests.support.store_crashes", "pandas", "genai_prices.data"])

    def start(*job):
        process = context.Process(target=_run_with, args=(dict(os.environ), *job), daemon=True)
        process.start()
        return process

    stop, reads = context.Event(), context.Value("i")
    jobs = [(write, store, acknowledged)] * 2 + [
        (keep_maintaining, store, f) for f in (True, False)
    ]
    victims = [start(*job) for job in jobs]
    reader = start(keep_reading, store, acknowledged, stop, reads)
    try:
        while not (acknowledged.read_text() and reads.value):
            assert all(process.is_alive() for process in (*victims, reader))
            time.sleep(0.1)
        for _ in range(kills):
            time.sleep(chance.uniform(0.05, 1.2))
            assert all(process.is_alive() for process in (*victims, reader))
            chosen = chance.randrange(len(jobs))
            victims[chosen].kill()
            victims[chosen].join()
            victims[chosen] = start(*jobs[chosen])
    finally:
        for victim in victims:
            victim.kill()
        stop.set()
        reader.join(120)
        reader.kill()
    assert reader.exitcode == 0
    return check(store, acknowledged), reads.value


if __name__ == "__main__":
    with NamedTemporaryFile() as file:
        print(
            "{} traces acknowledged, {} reads".format(
                *run(sys.argv[1], Path(file.name), int(sys.argv[2]))
            )
        )
