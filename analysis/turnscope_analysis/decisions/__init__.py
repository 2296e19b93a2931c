"""What people decided: an append-only log in the store, and what it means for incidents."""

from turnscope_analysis.decisions.entry import Decision
from turnscope_analysis.decisions.log import DecisionLog, Version, log_version

__all__ = ["Decision", "DecisionLog", "Version", "log_version"]
