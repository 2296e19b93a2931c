"""MLflow and Phoenix, each in its own environment, on loopback, with its telemetry off."""

import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import processes, senders
from benchmarks.environments import installed
from benchmarks.load.recording import Recording, recording
from benchmarks.plan import Plan, progress
from benchmarks.results import require_equal

# Phoenix's gRPC listener binds every interface, whatever its host setting.
_PHOENIX_LAUNCHER = """
from phoenix.server.grpc_server import GrpcServer
async def stay_off(self): pass
GrpcServer.__aenter__ = stay_off
from phoenix.server.main import main
main()
"""


@dataclass(frozen=True)
class Peer:
    name: str
    version: str
    requirements: tuple[str, ...]
    arguments: tuple[str, ...]  # of Python. Here and in `variables`, {port} and {folder} are filled
    variables: dict[str, str]
    health_path: str
    spans: int  # as many as it stores in well under a minute
    headers: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class PeerResult(NamedTuple):
    spans: int
    spans_per_second: float
    bytes_per_span: float
    peak_megabytes: float


MLFLOW = Peer(
    name="MLflow",
    version="3.18.2",
    requirements=("mlflow==3.18.2",),
    arguments=(
        *("-m", "mlflow", "server", "--host", "127.0.0.1", "--port", "{port}", "--workers", "1"),
        *("--backend-store-uri", "sqlite:///{folder}/mlflow.db"),
    ),
    variables={
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    },
    health_path="/health",
    spans=10_000,
    headers={"x-mlflow-experiment-id": "0"},
)
PHOENIX = Peer(
    name="Phoenix",
    version="20.26.1",
    requirements=(
        "arize-phoenix==20.26.1",
        "opentelemetry-sdk==1.45.2",
        "opentelemetry-exporter-otlp==1.45.2",
        "opentelemetry-instrumentation==0.66b2",
    ),
    arguments=("-c", _PHOENIX_LAUNCHER, "serve"),
    variables={
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": "{port}",
        "PHOENIX_WORKING_DIR": "{folder}",
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    },
    health_path="/healthz",
    spans=2_000,
)
PEERS = (MLFLOW, PHOENIX)


def measure(plan: Plan, peer: Peer, *, content: bool) -> PeerResult:
    """One sender, since SQLite has one writer. The clock stops when the spans are in its table."""
    python, port = installed(plan, str(peer), peer.requirements), processes.free_port()
    warm_up = recording(plan, 60, content=content, seed=1)
    load = recording(plan, plan.scaled(peer.spans, at_least=500), content=content)
    progress(f"{peer}: {load.spans:,} spans")
    with plan.scratch() as folder:
        fill = {"port": port, "folder": folder}
        command = [python, *(each.format(**fill) for each in peer.arguments)]
        variables = {name: value.format(**fill) for name, value in peer.variables.items()}
        is_ready = partial(senders.answers, port, peer.health_path)
        with processes.server(command, folder, variables, is_ready) as pid:
            database = folder / f"{peer.name.lower()}.db"
            _store(peer, port, database, warm_up)
            empty_size = _compacted_size(database)
            began = time.perf_counter()
            _store(peer, port, database, load)
            seconds = time.perf_counter() - began
            peak = processes.joint_megabytes(processes.family(pid))
            size = _compacted_size(database) - empty_size
    return PeerResult(load.spans, load.spans / seconds, size / load.spans, peak)


def _store(peer: Peer, port: int, database: Path, load: Recording) -> None:
    with closing(sqlite3.connect(database, timeout=60)) as connection:

        def stored() -> int:
            return int(connection.execute("select count(*) from spans").fetchall()[0][0])

        expected = stored() + load.spans
        senders.send(load, partial(senders.over_http, port, peer.headers), senders=1)
        processes.wait_for(lambda: stored() >= expected, f"{peer} to store its spans")
        require_equal(f"Spans in {peer}", stored(), expected)


def _compacted_size(database: Path) -> int:
    copy = database.with_name("compacted")
    copy.unlink(missing_ok=True)
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        connection.execute("vacuum into ?", [str(copy)])
    return copy.stat().st_size
