"""Brings a damaged store back from whatever survives, and says what did not.

`survivors` reads the files that are left, `assembly` chooses one copy of each row from them, and
`restoration` does the rest and publishes the result as one manifest.
"""

from turnscope_analysis.pipeline.repair.outcome import Repaired
from turnscope_analysis.pipeline.repair.restoration import repair

__all__ = ["Repaired", "repair"]
