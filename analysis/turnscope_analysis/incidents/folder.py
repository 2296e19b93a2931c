"""The SQL models of this package."""

from pathlib import Path

from turnscope_analysis.sql import SqlFolder

# SQL on a row of `turns`: what its tools, callbacks and summarizer spent. Rows from before that was
# counted have NULL there, and their cost_usd holds none of it.
OUTSIDE_COST = "(coalesce(tools_cost_usd, 0) + coalesce(callbacks_cost_usd, 0))"

MODELS = SqlFolder(Path(__file__).parent / "models", {"outside_cost": OUTSIDE_COST})
