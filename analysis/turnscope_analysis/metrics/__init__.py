"""The questions that the dashboard asks: one SQL file each, over the turns that a filter picks."""

from turnscope_analysis.metrics.filters import Filter
from turnscope_analysis.metrics.queries import PAGES, Query, answer_all, question

__all__ = ["PAGES", "Filter", "Query", "answer_all", "question"]
