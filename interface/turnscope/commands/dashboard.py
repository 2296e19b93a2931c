"""`turnscope dashboard`: the incident dashboard."""

import click

from turnscope.options import reading_store_options
from turnscope_collector.settings import Settings


@click.command("dashboard")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="The port, on loopback; 0 takes any. Default: the first free one from 8501.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@reading_store_options
def command(port: int | None, no_browser: bool, store: str, settings: Settings) -> None:
    """Open the dashboard: incidents, metrics, turns and SQL.

    \b
        turnscope dashboard --store traces
    """
    from turnscope_dashboard.launch import launch

    launch(store, settings, port=port, open_browser=not no_browser)
