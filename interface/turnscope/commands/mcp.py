"""`turnscope mcp`: the tables for a coding agent."""

import click

from turnscope.options import reading_store_options
from turnscope_core.settings import Settings


@click.command("mcp")
@click.option(
    "--timeout-seconds",
    type=click.FloatRange(1, 3600),
    default=20,
    show_default=True,
    metavar="N",
    help="The time that one SQL query may take.",
)
@click.option(
    "--memory-mib",
    type=click.IntRange(256),
    default=1024,
    metavar="N",
    show_default=True,
    help="The memory that one SQL query may take.",
)
@reading_store_options
def command(timeout_seconds: float, memory_mib: int, store: str, settings: Settings) -> None:
    """Serve the schema, incidents, turns and read-only SQL to an MCP client, over stdio.

    \b
        turnscope mcp --store /srv/traces
    """
    from turnscope.mcp_server import build_server
    from turnscope_analysis.query.sandbox import Limits

    build_server(store, settings, Limits(seconds=timeout_seconds, memory_mib=memory_mib)).run()
