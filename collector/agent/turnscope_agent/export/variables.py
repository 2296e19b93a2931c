"""Reads the exporter's environment variables: turnscope's own, or those of the app's tracing."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from turnscope_agent.export.tally import logger
from turnscope_core.errors import TurnscopeError

T = TypeVar("T")


@dataclass(frozen=True)
class Variables:
    prefixes: tuple[str, ...]  # the most specific first
    # The app's variables were not written for us, so a bad one must not stop it from starting.
    # https://opentelemetry.io/docs/specs/otel/configuration/sdk-environment-variables/
    belong_to_app: bool

    def find(self, suffix: str) -> tuple[str, str] | None:
        """The name and value of the first such variable that is set."""
        for prefix in self.prefixes:
            if value := os.environ.get(prefix + suffix, "").strip():
                return prefix + suffix, value
        return None

    def read(self, name: str, parse: Callable[[str, str], T], given: object = None) -> T | None:
        """The argument `given`, else the variable. `parse` takes a value's source and its text."""
        if given:
            return parse(f"`{name}`", str(given))
        try:
            return parse(*found) if (found := self.find(name.upper())) else None
        except TurnscopeError as error:
            self.refuse(error)
            return None

    def refuse(self, error: TurnscopeError) -> None:
        """Raises, unless the bad value is the app's."""
        if not self.belong_to_app:
            raise error
        logger.warning("%s turnscope carries on without that value.", error)


OWN = Variables(("TURNSCOPE_",), belong_to_app=False)
OTEL = Variables(("OTEL_EXPORTER_OTLP_TRACES_", "OTEL_EXPORTER_OTLP_"), belong_to_app=True)
