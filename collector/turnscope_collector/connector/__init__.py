"""Observes the turns of a Google ADK app, and gives the guards their place in them."""

from turnscope_collector.connector.connector import GuardedConnector
from turnscope_collector.connector.plugin import ObserverPlugin
from turnscope_collector.connector.report import (
    BranchReport,
    CheckReport,
    PassReport,
    ToolCallReport,
    TurnReport,
)
from turnscope_collector.connector.runs import is_stopped, record_branch, record_check

__all__ = [
    "BranchReport",
    "CheckReport",
    "GuardedConnector",
    "ObserverPlugin",
    "PassReport",
    "ToolCallReport",
    "TurnReport",
    "is_stopped",
    "record_branch",
    "record_check",
]
