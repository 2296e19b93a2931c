"""The store: its manifest, its maintainer and its snapshots. docs/store-format.md explains it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from turnscope_analysis.store.damaged import DamagedFile, damaged_files
from turnscope_analysis.store.snapshot import ExpiredError, Snapshot, open_snapshot
from turnscope_analysis.store.tally import Maintained

if TYPE_CHECKING:
    from turnscope_analysis.store.maintainer import Maintainer, maintain

__all__ = [
    "DamagedFile",
    "ExpiredError",
    "Maintained",
    "Maintainer",
    "Snapshot",
    "damaged_files",
    "maintain",
    "open_snapshot",
]


def __getattr__(name: str) -> Any:
    """The maintainer needs Arrow and the price table, which a plain read must not pay for."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.maintainer"), name)
