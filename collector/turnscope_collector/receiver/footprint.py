"""Keeps the processes of `serve` small."""

import sys


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("turnscope serve does without pandas", name=name)


def do_without_pandas() -> None:
    """Wherever pandas is installed, pyarrow imports it, only to see that a list is no Series.

    That costs 40 MB. Call this only in a process that is ours alone, before it builds an array.
    """
    sys.meta_path.insert(0, _NoPandas())
