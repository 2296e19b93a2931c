"""Parallel branches that fail one at a time, and the decision to answer without them."""

from turnscope_collector.branches.branch import GuardedBranch
from turnscope_collector.branches.synthesis import quorum
from turnscope_collector.branches.upstream import Upstream

__all__ = ["GuardedBranch", "Upstream", "quorum"]
