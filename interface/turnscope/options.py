"""Options that every command shares."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from turnscope_collector.settings import Settings


def store_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add --store and --config. The command gets them resolved, as `store` and `settings`."""

    @click.option(
        "--store",
        metavar="PATH",
        help="The store. Default: $TURNSCOPE_STORE, else `store` in the settings, else .turnscope.",
    )
    @click.option(
        "--config",
        metavar="FILE",
        help="The settings. Default: $TURNSCOPE_CONFIG, else ./turnscope.toml.",
    )
    @wraps(function)
    def resolved(store: str | None, config: str | None, **arguments: Any) -> None:
        settings = Settings.load(config)
        function(store=settings.store_location(store), settings=settings, **arguments)

    return resolved
