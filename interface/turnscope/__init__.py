"""Find the runaway loop or the cost spike in an LLM agent, and its cause.

Each name is loaded when it is first used, so that an agent loads no DuckDB and a command no ADK.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from turnscope_agent.branches import GuardedBranch, Upstream, quorum
    from turnscope_agent.chatomon import ChatomonSink
    from turnscope_agent.connector.connector import GuardedConnector
    from turnscope_agent.connector.plugin import ObserverPlugin
    from turnscope_agent.export import ExportConfig, ExportCounters
    from turnscope_agent.guards.budget import Budget
    from turnscope_agent.guards.builtin import JudgeCheck, LengthCheck, PatternCheck
    from turnscope_agent.guards.checks import Check, CheckContext, Verdict
    from turnscope_agent.recorder.report import (
        BranchReport,
        CheckReport,
        PassReport,
        ToolCallReport,
        TurnReport,
    )
    from turnscope_analysis.query.notebook import Connection, open
    from turnscope_core.errors import TurnscopeError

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
    "turnscope_agent.branches": ("GuardedBranch", "Upstream", "quorum"),
    "turnscope_agent.chatomon": ("ChatomonSink",),
    "turnscope_agent.connector.connector": ("GuardedConnector",),
    "turnscope_agent.connector.plugin": ("ObserverPlugin",),
    "turnscope_agent.recorder.report": (
        "BranchReport",
        "CheckReport",
        "PassReport",
        "ToolCallReport",
        "TurnReport",
    ),
    "turnscope_core.errors": ("TurnscopeError",),
    "turnscope_agent.export": ("ExportConfig", "ExportCounters"),
    "turnscope_agent.guards.budget": ("Budget",),
    "turnscope_agent.guards.builtin": ("JudgeCheck", "LengthCheck", "PatternCheck"),
    "turnscope_agent.guards.checks": ("Check", "CheckContext", "Verdict"),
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
