"""Keeps the processes of `serve` small. It changes them for good, so no library call uses it."""

import gc
import os
import sys

import pyarrow as pa


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("turnscope serve does without pandas", name=name)


def shrink_process() -> None:
    """Call this before the process builds an array, or starts a child."""
    # Wherever pandas is installed, pyarrow spends 40 MB on it, to see that a list is no Series.
    sys.meta_path.insert(0, _NoPandas())
    # Arrow's own allocator keeps 40 to 70 MB more between batches. A child reads the variable.
    if os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system") == "system":
        pa.set_memory_pool(pa.system_memory_pool())
    # A batch makes thousands of short-lived objects, and hardly a cycle.
    gc.freeze()
    gc.set_threshold(20_000)
