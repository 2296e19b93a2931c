"""The earlier address of these names, until their last importers move to `sql`."""

from turnscope_analysis.sql import Parameters, Row, rows

__all__ = ["Parameters", "Row", "rows"]
