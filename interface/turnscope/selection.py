"""The options by which report, compare and backtest choose their turns."""

import shlex
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from turnscope.options import Command
from turnscope_analysis.metrics import Filter
from turnscope_analysis.store import Snapshot
from turnscope_collector.errors import TurnscopeError
from turnscope_collector.settings import DEFAULT_STORE, Settings

timezone_option = click.option(
    "--timezone",
    "--tz",
    metavar="ZONE",
    help="Where days begin, such as Europe/Berlin. Default: [report] timezone, else UTC.",
)


def filter_options(function: Command) -> Command:
    """The command gets them as one Filter, `chosen`."""

    @click.option("--service", metavar="NAME", help="Only this service.")
    @click.option("--environment", metavar="NAME", help="Only this environment.")
    @click.option("--agent", metavar="NAME", help="Only turns that began with this agent.")
    @click.option("--label", multiple=True, metavar="KEY=VALUE", help="Only turns with this label.")
    @wraps(function)
    def filtered(label: tuple[str, ...], **arguments: Any) -> None:
        names = {name: arguments.pop(name) for name in ("service", "environment", "agent")}
        # Bytes that are not UTF-8 arrive as lone surrogates, which DuckDB cannot take.
        typed = "".join(filter(None, [*names.values(), *label]))
        if any("\ud800" <= character <= "\udfff" for character in typed):
            raise click.UsageError("A filter is not UTF-8 text. Check the terminal's encoding.")
        function(chosen=Filter(label=_label(label), **names), **arguments)

    return filtered


def require_spans(snapshot: Snapshot) -> None:
    if snapshot.is_empty:
        raise TurnscopeError(
            f"{snapshot.location} holds no spans yet. Load some with `turnscope ingest FILE`, or "
            "try `turnscope demo`."
        )


def show_command(store: str, settings: Settings) -> Callable[[str], str]:
    """From a turn's id to a command that opens it, which works as printed."""
    where = "" if store == settings.store_location() == DEFAULT_STORE else store
    return lambda turn_id: shlex.join(
        ["turnscope", "show", turn_id[:16], *(["--store", where] if where else [])]
    )


def _label(given: tuple[str, ...]) -> tuple[str, str] | None:
    if not given:
        return None
    if len(given) > 1:
        raise click.UsageError("Give --label once. For a second label, use --by label:KEY.")
    key, equals, value = given[0].partition("=")
    if not (key and equals):
        raise click.UsageError(f"--label takes KEY=VALUE, such as tenant=acme, not {given[0]!r}.")
    return key, value
