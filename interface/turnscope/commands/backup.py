"""`turnscope backup`: a consistent copy of a live store."""

from dataclasses import asdict

import click

from turnscope.options import store_options
from turnscope.output import format_option, print_json
from turnscope_core.settings import Settings
from turnscope_core.text import counted, printable


@click.command("backup")
@click.argument("destination", metavar="DEST")
@format_option
@store_options
def command(destination: str, store: str, settings: Settings, format_: str) -> None:
    """Copy the store to a folder or a bucket, while it is in use.

    The copy is a store. Another run copies only what is new, and deletes from the copy what the
    store has forgotten or expired.

    \b
        turnscope backup s3://backups/traces
    """
    from turnscope_analysis.pipeline.backup import backup

    if not destination:
        raise click.UsageError("DEST is empty. Check the variable that should hold it.")
    done = backup(store, destination)
    if format_ == "json":
        print_json(asdict(done))
        return
    waiting = f", and {counted(done.inbox_files, 'inbox file')}" if done.inbox_files else ""
    decided = f", with {counted(done.decisions, 'decision')}" if done.decisions else ""
    click.echo(
        f"{printable(destination)} holds {counted(done.spans, 'span')}{waiting}{decided}. "
        f"Copied {counted(done.copied_files, 'file')} ({counted(done.copied_bytes, 'byte')}), "
        f"and deleted {done.deleted_files:,}."
    )
