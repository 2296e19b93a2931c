"""Incidents: what is wrong, why, and what it costs. docs/incidents.md gives the method."""

from turnscope_analysis.incidents.build import TABLES, create_incidents
from turnscope_analysis.incidents.cost_split import FACTORS, CostSplit, split_cost
from turnscope_analysis.incidents.evidence import offending_pass
from turnscope_analysis.incidents.wording import SEVERITIES, format_value

__all__ = [
    "FACTORS",
    "SEVERITIES",
    "TABLES",
    "CostSplit",
    "create_incidents",
    "format_value",
    "offending_pass",
    "split_cost",
]
