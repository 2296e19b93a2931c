"""Parallel branches that fail one at a time, and the decision to answer without them."""

from turnscope_agent.branches.branch import GuardedBranch
from turnscope_agent.branches.synthesis import quorum
from turnscope_agent.branches.upstream import Upstream

__all__ = ["GuardedBranch", "Upstream", "quorum"]
