"""Keeps the observer's own faults away from the agent, and its warnings few."""

import logging
import traceback
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

logger = logging.getLogger("turnscope")

P = ParamSpec("P")
T = TypeVar("T")

_said: set[str] = set()


def warn_once(message: str) -> None:
    if message not in _said:
        _said.add(message)
        logger.warning(message)


def describe(error: BaseException) -> str:
    """Name an error's class and place, but not its message, which may quote a user."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {place.filename}:{place.lineno}"


def report_fault(error: Exception) -> None:
    warn_once(
        f"turnscope could not record part of a turn ({describe(error)}). "
        "Please report this, with your google-adk version."
    )


def contained(function: Callable[P, T]) -> Callable[P, T | None]:
    """Log an exception, once for each place that raises it, and return None."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            report_fault(error)
            return None

    return call
