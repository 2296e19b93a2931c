"""Where the dollars go, and what would save them. docs/profile.md explains it."""

from turnscope_analysis.profile.breakdown import Breakdown, Node, breakdown
from turnscope_analysis.profile.build import Profile, build_profile, savings_in_background
from turnscope_analysis.profile.releases import ReleasePair, compare_releases
from turnscope_analysis.profile.saving import Saving

__all__ = [
    "Breakdown",
    "Node",
    "Profile",
    "ReleasePair",
    "Saving",
    "breakdown",
    "build_profile",
    "compare_releases",
    "savings_in_background",
]
