"""The dashboard's queries: one SQL file each, over the turns that a filter picks."""

from turnscope_analysis.metrics.filters import Filter
from turnscope_analysis.metrics.queries import PAGES, metric_query, run_queries

__all__ = ["PAGES", "Filter", "metric_query", "run_queries"]
