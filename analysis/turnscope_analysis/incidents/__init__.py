"""Incidents: what is wrong, why, and what it costs."""

from turnscope_analysis.incidents.cost_split import FACTORS, CostSplit, split_cost

__all__ = ["FACTORS", "CostSplit", "split_cost"]
