"""An event loop on which sleeping takes no real time, and moves every clock forward instead."""

import asyncio
import selectors
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor
from datetime import datetime, timedelta
from typing import Any, TypeVar, TypeVarTuple
from unittest.mock import patch

import time_machine

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class _Selector(selectors.DefaultSelector):
    """The loop waits here when every task sleeps, so tasks that sleep together overlap."""

    def __init__(self, advance: Callable[[float], None]) -> None:
        super().__init__()
        self._advance = advance

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if not timeout:
            return super().select(timeout)
        self._advance(timeout)
        return []


class _Loop(asyncio.SelectorEventLoop):
    def run_in_executor(
        self, executor: Executor | None, func: Callable[[*Ts], T], *args: *Ts
    ) -> asyncio.Future[T]:
        """At once, on this thread: while another thread worked, the clock would race ahead."""
        done = self.create_future()
        try:
            done.set_result(func(*args))
        except Exception as error:
            done.set_exception(error)
        return done


def run_simulated(main: Coroutine[Any, Any, T], start: datetime) -> T:
    """Like `asyncio.run`, from `start`, which has a time zone."""
    real_monotonic, this_thread = time.monotonic, threading.get_ident()
    elapsed_ms = 0

    def monotonic() -> float:
        # The exporter's thread keeps its deadlines in real time.
        return elapsed_ms / 1000 if threading.get_ident() == this_thread else real_monotonic()

    def advance(seconds: float) -> None:
        nonlocal elapsed_ms
        step = max(1, round(seconds * 1000))
        elapsed_ms += step
        traveller.shift(timedelta(milliseconds=step))

    with (
        time_machine.travel(start, tick=False) as traveller,
        patch("time.monotonic", monotonic),
        asyncio.Runner(loop_factory=lambda: _Loop(_Selector(advance))) as runner,
    ):
        return runner.run(main)
