"""Incidents: what is wrong, why, and what it costs. docs/incidents.md gives the method."""

from turnscope_analysis.incidents.blame import offending_pass
from turnscope_analysis.incidents.cost_split import FACTOR_UNITS, FACTORS, CostSplit, split_cost
from turnscope_analysis.incidents.detection import create_incidents
from turnscope_analysis.incidents.kinds import KINDS
from turnscope_analysis.incidents.wording import SEVERITIES

__all__ = [
    "FACTORS",
    "FACTOR_UNITS",
    "KINDS",
    "SEVERITIES",
    "CostSplit",
    "create_incidents",
    "offending_pass",
    "split_cost",
]
