"""Which part of the prompt grew, or broke the cache, between two sets of turns."""

from turnscope_analysis.incidents.inputs.change import InputChange
from turnscope_analysis.incidents.inputs.sample import Sample, telling_passes

__all__ = ["InputChange", "Sample", "telling_passes"]
