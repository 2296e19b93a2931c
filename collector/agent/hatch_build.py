"""Adds the files that turnscope-agent shares with the full distribution to its builds."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Each path in the wheel and the sdist, and where it is in the repository.
_SHARED = {
    "turnscope/__init__.py": "interface/turnscope/__init__.py",
    "turnscope/__main__.py": "interface/turnscope/__main__.py",
    "turnscope/py.typed": "interface/turnscope/py.typed",
    "turnscope_agent/LICENSE": "LICENSE",
    "turnscope_core": "collector/core/turnscope_core",
    "turnscope_ingest": "collector/ingest/turnscope_ingest",
}


class SharedFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # `dev-mode-dirs` points at the sources
            return
        root = Path(self.root)
        is_sdist = (root / "PKG-INFO").exists()
        for target, source in _SHARED.items():
            path = root / target if is_sdist else root.parents[1] / source
            build_data["force_include"][str(path)] = target
