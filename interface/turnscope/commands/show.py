"""`turnscope show`: one turn, pass by pass."""

import click

from turnscope.options import reading_store_options
from turnscope_collector.settings import Settings


@click.command("show")
@click.argument("turn_id")
@click.option("--all", "unfolded", is_flag=True, help="List repeated passes one by one.")
@click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text")
@reading_store_options
def command(turn_id: str, unfolded: bool, format_: str, store: str, settings: Settings) -> None:
    """Show one turn, pass by pass. The start of its id is enough, and so is its trace's id.

    \b
        turnscope show 3fa85f64
    """
    from turnscope.views.turn import print_turn, turn_json
    from turnscope_analysis.store import open_snapshot
    from turnscope_analysis.timeline import load_timeline

    with open_snapshot(store, settings) as snapshot:
        timeline = load_timeline(snapshot, turn_id, fold=not unfolded)
    if format_ == "json":
        click.echo(turn_json(timeline))
    else:
        print_turn(timeline)
