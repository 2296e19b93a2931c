"""Finds the few items that make a batch fail, by trying each half of it in turn."""

from collections.abc import Callable, Iterator
from typing import Protocol, Self, TypeVar


class _Sliceable(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> Self: ...


Batch = TypeVar("Batch", bound=_Sliceable)
Result = TypeVar("Result")


def isolate_failures(
    batch: Batch, attempt: Callable[[Batch], Result], is_data_error: Callable[[Exception], bool]
) -> Iterator[tuple[Batch, Result | Exception]]:
    """The parts of `batch` in order, each with its result or, for a single item, its error.

    An error that no item can have caused is raised.
    """
    outcome: Result | Exception
    try:
        outcome = attempt(batch)
    except Exception as error:
        if not len(batch) or not is_data_error(error):
            raise
        outcome = error
    if isinstance(outcome, Exception) and (middle := len(batch) // 2):
        del outcome  # its traceback holds the memory of the failed attempt
        yield from isolate_failures(batch[:middle], attempt, is_data_error)
        yield from isolate_failures(batch[middle:], attempt, is_data_error)
    else:
        yield batch, outcome
