"""The SQL models of this package."""

from pathlib import Path

from turnscope_analysis.sql import SqlFolder

MODELS = SqlFolder(Path(__file__).parent / "models")
