"""`python -m turnscope_examples.record`, which `make samples` runs."""

import logging
import os
import sys
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path

import click
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import turnscope_samples
from turnscope_examples.isolation import isolated_environment
from turnscope_examples.record.capture import receiving, save


@click.command()
@click.argument("apps", nargs=-1)
@click.option(
    "--output",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=turnscope_samples.FOLDER,
    help="The folder to write to. Default: that of the samples.",
)
@click.option("--seed", default=1, show_default=True, help="The same seed gives the same files.")
@click.option(
    "--hours", type=click.IntRange(1, 336), default=336, help="Record only the last so many."
)
def main(apps: tuple[str, ...], output: Path, seed: int, hours: int) -> None:
    """Record the sample traces of APPS, or of every example app, on a simulated clock."""
    environment = isolated_environment()
    os.environ.clear()
    # A key that is drawn at random would make each recording differ.
    os.environ.update(environment, TURNSCOPE_FLEET_SECRET="the samples hold no secrets")
    warnings.simplefilter("ignore")  # ADK's notices of experimental features
    for name in ("google_adk", "turnscope.branches"):  # they would log each planted failure
        logging.getLogger(name).setLevel(logging.CRITICAL)
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as empty, chdir(empty):  # away from any turnscope.toml
        # Only now, since importing an app builds its connector.
        from turnscope_examples.record.story import SERVICES
        from turnscope_examples.record.traffic import run_service

        services = {service.name: service for service in SERVICES}
        if unknown := set(apps) - services.keys():
            raise click.UsageError(f"There is no app {min(unknown)}. Use {', '.join(services)}.")
        for service in (services[name] for name in apps or services):
            requests: list[ExportTraceServiceRequest] = []
            with receiving(requests) as endpoint:
                run_service(service, endpoint, seed, -hours)
            path = output / f"{service.name}{turnscope_samples.SUFFIX}"
            count = save(requests, path)
            click.echo(f"{path}: {count:,} spans, {path.stat().st_size // 1000:,} kB")


if __name__ == "__main__":
    # ADK's JoinNode orders its inputs as a set does, which shows in the next prompt's hash.
    if os.environ.get("PYTHONHASHSEED") != "0":
        os.execve(sys.executable, sys.orig_argv, {**os.environ, "PYTHONHASHSEED": "0"})
    main()
