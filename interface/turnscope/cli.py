"""The `turnscope` command: finds its subcommands by name, and words their errors."""

import pkgutil
from importlib import import_module
from typing import Any

import click

from turnscope import commands
from turnscope_collector.errors import TurnscopeError
from turnscope_collector.text import printable


class LazyCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TurnscopeError as error:
            lines = str(error).split("\n")
            raise click.ClickException("\n".join(map(printable, lines))) from None


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="turnscope")
def main() -> None:
    """Find the runaway loop or the cost spike in an LLM agent, and its cause.

    Start with `turnscope demo`.
    """
