"""Runs SQL from a web page or a model: one SELECT on the store, in a process that can be killed.

DuckDB's own limits on time and memory are soft, which is why it is a process.
"""

import pickle
import subprocess
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from turnscope_analysis.query.errors import QueryError
from turnscope_analysis.query.result import Result
from turnscope_core.errors import TurnscopeError

# The codes with which the worker ends itself.
OUT_OF_MEMORY, OUT_OF_TIME = 70, 71

_WORKER = f"{__package__}.sandbox_worker"
_slots = threading.BoundedSemaphore(4)  # so that many users cannot multiply the memory limit


@dataclass(frozen=True, kw_only=True)
class Limits:
    seconds: float = 20  # the process's start included
    memory_mib: int = 1024
    rows: int = 10_000
    result_bytes: int = 32 << 20


def run_sandboxed(description: Mapping[str, Any], sql: str, limits: Limits | None = None) -> Result:
    """Run a query in a confined process. This is safe from any thread.

    The snapshot that gave `description` must stay open until it returns.
    """
    limits = limits or Limits()
    if not _slots.acquire(timeout=limits.seconds):
        raise QueryError("Too many queries are running. Try again in a moment.")
    try:
        ended = subprocess.run(
            [sys.executable, "-P", "-m", _WORKER],  # -P: import nothing from the current folder
            input=pickle.dumps((dict(description), sql, limits)),
            stdout=subprocess.PIPE,
            timeout=limits.seconds,
        )
    except subprocess.TimeoutExpired:
        raise _too_slow(limits) from None
    finally:
        _slots.release()
    if ended.returncode == OUT_OF_TIME:
        raise _too_slow(limits)
    if ended.returncode == OUT_OF_MEMORY:
        raise too_large(limits)
    if ended.returncode:
        raise QueryError(
            f"The query's process ended with code {ended.returncode}.\n"
            "It may have needed too much memory. Try it with `turnscope sql`, which has no limits."
        )
    answer: Result | TurnscopeError = pickle.loads(ended.stdout)
    if isinstance(answer, TurnscopeError):
        raise answer
    return answer


def too_large(limits: Limits) -> QueryError:
    return _stopped(f"it needed more than {limits.memory_mib:,} MiB of memory")


def _too_slow(limits: Limits) -> QueryError:
    return _stopped(f"it took more than {limits.seconds:g} s")


def _stopped(why: str) -> QueryError:
    return QueryError(
        f"The query was stopped: {why}.\n"
        "Filter on started_at, or run it with `turnscope sql`, which has no limits."
    )
