"""The dashboard's queries: one SQL file each, over the turns that a filter picks."""

from turnscope_analysis.metrics.filters import Filter
from turnscope_analysis.metrics.queries import PAGES, answer_all, metric_query

__all__ = ["PAGES", "Filter", "answer_all", "metric_query"]
