"""Find the runaway loop or the cost spike in an LLM agent, and its cause.

Each name is loaded when it is first used, so that an agent loads no DuckDB and a command no ADK.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from turnscope_analysis.query.notebook import Connection, open
    from turnscope_collector.branches import GuardedBranch, Upstream, quorum
    from turnscope_collector.chatomon import ChatomonSink
    from turnscope_collector.connector.connector import GuardedConnector
    from turnscope_collector.connector.plugin import ObserverPlugin
    from turnscope_collector.connector.report import (
        BranchReport,
        CheckReport,
        PassReport,
        ToolCallReport,
        TurnReport,
    )
    from turnscope_collector.errors import TurnscopeError
    from turnscope_collector.export import ExportConfig, ExportCounters
    from turnscope_collector.guards.budget import Budget
    from turnscope_collector.guards.builtin import JudgeCheck, LengthCheck, PatternCheck
    from turnscope_collector.guards.checks import Check, CheckContext, Verdict

    __version__: str

__all__ = [
    "BranchReport",
    "Budget",
    "ChatomonSink",
    "Check",
    "CheckContext",
    "CheckReport",
    "Connection",
    "ExportConfig",
    "ExportCounters",
    "GuardedBranch",
    "GuardedConnector",
    "JudgeCheck",
    "LengthCheck",
    "ObserverPlugin",
    "PassReport",
    "PatternCheck",
    "ToolCallReport",
    "TurnReport",
    "TurnscopeError",
    "Upstream",
    "Verdict",
    "open",
    "quorum",
]

_HOMES = {
    "turnscope_analysis.query.notebook": ("Connection", "open"),
    "turnscope_collector.branches": ("GuardedBranch", "Upstream", "quorum"),
    "turnscope_collector.chatomon": ("ChatomonSink",),
    "turnscope_collector.connector.connector": ("GuardedConnector",),
    "turnscope_collector.connector.plugin": ("ObserverPlugin",),
    "turnscope_collector.connector.report": (
        "BranchReport",
        "CheckReport",
        "PassReport",
        "ToolCallReport",
        "TurnReport",
    ),
    "turnscope_collector.errors": ("TurnscopeError",),
    "turnscope_collector.export": ("ExportConfig", "ExportCounters"),
    "turnscope_collector.guards.budget": ("Budget",),
    "turnscope_collector.guards.builtin": ("JudgeCheck", "LengthCheck", "PatternCheck"),
    "turnscope_collector.guards.checks": ("Check", "CheckContext", "Verdict"),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("turnscope")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home), name)
    raise AttributeError(f"module 'turnscope' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
