"""Two releases or periods side by side. docs/compare.md gives the method."""

from turnscope_analysis.compare.comparison import Comparison, compare
from turnscope_analysis.compare.measures import MEASURES, Change

__all__ = ["MEASURES", "Change", "Comparison", "compare"]
