"""Carries finished spans out of the agent's process, to a store or an OTLP endpoint."""

from turnscope_agent.export.config import ExportConfig
from turnscope_agent.export.environment import is_switched_off
from turnscope_agent.export.exporter import Exporter, open_exporter
from turnscope_agent.export.tally import ExportCounters

__all__ = ["ExportConfig", "ExportCounters", "Exporter", "is_switched_off", "open_exporter"]
