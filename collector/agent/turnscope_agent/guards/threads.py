"""Runs blocking code where a timeout can leave it behind."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def in_thread(function: Callable[[], T]) -> T:
    """Run a function in a daemon thread of its own, and wait for its result."""
    # In a pool, calls that hang would starve the others and hold up the exit.
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except StopIteration:  # which an asyncio future cannot hold
            future.set_exception(RuntimeError("the function raised StopIteration"))
        except BaseException as error:
            future.set_exception(error)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(work,), name="turnscope-call", daemon=True).start()
    return await asyncio.wrap_future(future)


def is_async(function: object) -> bool:
    candidates = (function, type(function).__call__)
    return any(inspect.iscoroutinefunction(x) or inspect.isasyncgenfunction(x) for x in candidates)
