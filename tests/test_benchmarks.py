"""The benchmarks run, and check their own answers. Nothing here asserts a speed."""

import subprocess
import sys
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.__main__ import PARTS
from benchmarks.load.traffic import MIXED_SERVICES, Traffic, as_stored
from benchmarks.results import Row, markdown
from benchmarks.stores import with_new_ids
from turnscope_analysis.pipeline import open_snapshot
from turnscope_core.settings import Settings
from turnscope_ingest.storage.inbox import Inbox

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")


def bench(cache, *parts):
    options = ["--size", "0.0002", "--no-peers", "--cache", cache]
    command = [sys.executable, "-m", "benchmarks", *parts, *options]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_load_is_valid_otlp_and_its_copies_are_new_turns(tmp_path):
    traffic = Traffic(200, 1.79e9, 60, content=True, services=MIXED_SERVICES, request_spans=100)
    requests = list(traffic.requests())
    for request in requests:
        [group] = ExportTraceServiceRequest.FromString(request.body).resource_spans
        assert len(group.scope_spans[0].spans) == request.spans
    for seed in (1, 2):
        Inbox(tmp_path).put(with_new_ids(as_stored(requests), seed))
    totals = """
        select count(*), sum(pass_count), sum(unpriced_passes), count(distinct source),
            bool_and(outcome = 'answered' and not is_incomplete)
        from turns
    """
    passes = sum(request.passes for request in requests)
    with open_snapshot(tmp_path, Settings()) as snapshot:
        assert snapshot.execute(totals).fetchall() == [(400, 2 * passes, 0, 2, True)]


def test_the_table_says_which_targets_are_missed():
    rows = [
        Row("rate", 29.96, "×", at_least=30),
        Row("memory", 500, " MB", "both", at_most=500),
        Row("spans", 12_345.6, "/s"),
    ]
    assert markdown(rows).splitlines()[2:] == [
        "| rate | 30× | at least 30× | **missed** |  |",
        "| memory | 500 MB | at most 500 MB | met | both |",
        "| spans | 12,300/s |  |  |  |",
    ]


@on_linux
@pytest.mark.slow
def test_one_part_prints_its_rows(tmp_path):
    assert "| A span showing in `turns`" in bench(tmp_path, "latency")


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize("part", [part for part in PARTS if part != "latency"])
def test_every_other_part_runs(tmp_path_factory, part):
    table = bench(tmp_path_factory.getbasetemp() / "bench-cache", part)
    assert len([line for line in table.splitlines() if line.startswith("| ")]) > 1
