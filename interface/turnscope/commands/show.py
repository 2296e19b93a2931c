"""`turnscope show`: one turn, pass by pass."""

import click

from turnscope.options import reading_store_options
from turnscope.output import format_option, print_json, terminal_width
from turnscope_core.settings import Settings


@click.command("show")
@click.argument("turn_id")
@click.option("--all", "unfolded", is_flag=True, help="List repeated passes one by one.")
@format_option
@reading_store_options
def command(turn_id: str, unfolded: bool, format_: str, store: str, settings: Settings) -> None:
    """Show one turn, pass by pass. The start of its id is enough, and so is its trace's id.

    \b
        turnscope show 3fa85f64
    """
    from turnscope.views.turn import turn_text, turn_values
    from turnscope_analysis.pipeline import open_snapshot
    from turnscope_analysis.timeline import load_timeline

    with open_snapshot(store, settings) as snapshot:
        timeline = load_timeline(snapshot, turn_id, fold=not unfolded)
    if format_ == "json":
        print_json(turn_values(timeline))
    else:
        click.echo(turn_text(timeline, terminal_width()))
