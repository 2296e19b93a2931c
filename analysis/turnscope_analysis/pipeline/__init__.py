"""The maintainer's stages: from the inbox to derived tables, roll-ups and incidents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from turnscope_analysis.pipeline.counts import Maintained
from turnscope_analysis.pipeline.reader import LiveSnapshot, open_snapshot

if TYPE_CHECKING:
    from turnscope_analysis.pipeline.maintainer import Maintainer, maintain

__all__ = ["LiveSnapshot", "Maintained", "Maintainer", "maintain", "open_snapshot"]


def __getattr__(name: str) -> Any:
    """The maintainer needs Arrow and the price table, which a plain read must not pay for."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.maintainer"), name)
