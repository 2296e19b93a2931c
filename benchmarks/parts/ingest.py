"""`serve` flat out, beside the peers: rate, CPU, memory and disk."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

import numpy as np
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks import peers, processes, senders
from benchmarks.load.recording import Recording, recording
from benchmarks.plan import Plan, progress
from benchmarks.results import Row, count, figure
from benchmarks.serving import SENDERS, serving, turns_and_passes, wait_until_maintained
from turnscope_analysis.pipeline import Maintainer
from turnscope_core.settings import Settings

SPANS = 1_000_000


@dataclass(frozen=True)
class Ingested:
    spans: int
    seconds: float
    cpu_seconds: tuple[float, float]  # of the receiver, and of its maintenance
    peak_megabytes: tuple[float, float]
    joint_megabytes: float
    acknowledged_ms: float  # p99
    bytes_per_span: float

    @property
    def spans_per_second(self) -> float:
        return self.spans / self.seconds


def run(plan: Plan) -> Iterator[Row]:
    for content in (False, True):
        case = "with content" if content else "no content"
        load = recording(plan, plan.scaled(SPANS), content=content)
        ours = _ingest(plan, load)
        theirs = {
            peer.name: peers.measure(plan, peer, content=content)
            for peer in (peers.PEERS if plan.has_peers else ())
        }
        sent = f"{load.path.stat().st_size / load.spans:,.0f} B a span sent"
        detail = (
            f"{count(ours.spans)} spans, {sent}; acknowledged p99 {ours.acknowledged_ms:.0f} ms"
        )
        yield Row(f"OTLP/HTTP until queryable, {case}", ours.spans_per_second, " spans/s", detail)
        for name, peer in theirs.items():
            yield Row(
                f"The same ÷ {name}'s",
                ours.spans_per_second / peer.spans_per_second,
                "×",
                f"{figure(peer.spans_per_second)} spans/s over {count(peer.spans)} spans, "
                f"in {peer.peak_megabytes:.0f} MB",
                at_least=(15 if content else 30) if name == peers.MLFLOW.name else None,
            )
        if not content:
            over_grpc = _ingest(plan, load, grpc=True)
            yield Row(f"OTLP/gRPC until queryable, {case}", over_grpc.spans_per_second, " spans/s")
            yield _cpu_row(load, ours)
        receiver, maintenance = ours.peak_megabytes
        detail = (
            f"alone, with the libraries that they share: {receiver:.0f} and {maintenance:.0f} MB"
        )
        measure = f"Memory of the receiver and its maintenance, {case}"
        yield Row(measure, ours.joint_megabytes, " MB", detail, at_most=500)
        yield Row(f"Disk a span, all tables, {case}", ours.bytes_per_span, " B")
        if theirs:
            best = min(peer.bytes_per_span for peer in theirs.values())
            detail = ", ".join(f"{n} {figure(p.bytes_per_span)} B" for n, p in theirs.items())
            share = ours.bytes_per_span / best
            yield Row("The same ÷ the better peer's", share, "×", detail, at_most=0.1)


def _ingest(plan: Plan, load: Recording, *, grpc: bool = False) -> Ingested:
    progress(f"serve: {load.spans:,} spans over {'gRPC' if grpc else 'HTTP'}")
    sent: list[senders.Sent] = []
    with serving(plan) as served:
        before = turns_and_passes(served.store)
        cpu_before = np.array(list(map(processes.cpu_seconds, served.pids)))
        began = time.perf_counter()
        senders.send(
            load, served.grpc if grpc else served.http, senders=SENDERS, on_sent=sent.append
        )
        wait_until_maintained(served.store)
        served.require_stored(load, before)
        seconds = time.perf_counter() - began
        with Maintainer(served.store, Settings()) as maintainer, maintainer.session():
            # With the lock, so the merges that follow the last batch are counted.
            cpu = np.array(list(map(processes.cpu_seconds, served.pids))) - cpu_before
            peaks = list(map(processes.peak_megabytes, served.pids))
            joint = processes.joint_megabytes(served.pids)
            maintainer.compact(fully=True)
            size = sum((served.store / n).stat().st_size for n in maintainer.manifest.file_names())
    return Ingested(
        spans=load.spans,
        seconds=seconds,
        cpu_seconds=(float(cpu[0]), float(cpu[1:].sum())),
        peak_megabytes=(peaks[0], sum(peaks[1:])),
        joint_megabytes=joint,
        acknowledged_ms=float(np.percentile([each.seconds for each in sent], 99)) * 1000,
        bytes_per_span=size / load.spans,
    )


def _cpu_row(load: Recording, ours: Ingested) -> Row:
    bodies = [load.body(entry) for entry in load.entries[:200]]
    spans = sum(entry.spans for entry in load.entries[:200])

    def parse_seconds() -> float:
        began = time.process_time()
        for body in bodies:
            ExportTraceServiceRequest.FromString(body)
        return time.process_time() - began

    parse = median(parse_seconds() for _ in range(9)) / spans * 1e6
    receiver, maintenance = (seconds / ours.spans * 1e6 for seconds in ours.cpu_seconds)
    detail = f"µs a span: receiver {receiver:.1f}, maintenance {maintenance:.1f}, parse {parse:.2f}"
    ratio = (receiver + maintenance) / parse
    return Row("CPU over HTTP ÷ a bare protobuf parse, no content", ratio, "×", detail, at_most=40)
