"""`turnscope export`: the tables as plain Parquet."""

from dataclasses import asdict
from datetime import datetime

import click

from turnscope.options import reading_store_options
from turnscope_analysis import catalog
from turnscope_collector.settings import Settings
from turnscope_collector.text import counted, printable


@click.command("export")
@click.argument("destination")
@click.option(
    "--table",
    "tables",
    multiple=True,
    metavar="NAME",
    type=click.Choice([table.name for table in catalog.tables()]),
    help="Only this table. Repeat it for more. Default: all.",
)
@click.option(
    "--since", type=click.DateTime(["%Y-%m-%d"]), metavar="DAY", help="Do not read earlier days."
)
@click.option("--prune", is_flag=True, help="Also drop the rows that retention has taken.")
@click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text")
@reading_store_options
def command(
    destination: str,
    tables: tuple[str, ...],
    since: datetime | None,
    prune: bool,
    format_: str,
    store: str,
    settings: Settings,
) -> None:
    """Write the tables as plain Parquet by UTC day. A rerun writes only what has changed.

    \b
        turnscope export warehouse/
        turnscope export gs://bucket/turnscope --table turns --table passes
    """
    from turnscope_analysis.export import export
    from turnscope_analysis.query.errors import explained
    from turnscope_analysis.query.formats import json_text
    from turnscope_analysis.store import open_snapshot

    with open_snapshot(store, settings) as snapshot, explained(snapshot):
        if snapshot.is_empty:
            click.echo(f"{store} holds no spans yet. Load some with `turnscope ingest`.", err=True)
        done = export(snapshot, destination, tables, since=since and since.date(), prune=prune)
    if format_ == "json":
        click.echo(json_text(asdict(done), indent=2))
        return
    click.echo(
        f"Wrote {counted(len(done.written), 'file')} with {counted(done.rows, 'row')} to "
        f"{printable(destination)}; {done.unchanged:,} unchanged, {len(done.deleted):,} deleted."
    )
    if done.outlived:
        click.echo(
            f"Kept {counted(len(done.outlived), 'file')} of days that the store has lost. "
            "--prune makes them match the store."
        )
