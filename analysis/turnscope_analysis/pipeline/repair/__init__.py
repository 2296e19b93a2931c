"""Brings a damaged store back from whatever survives, and says what did not.

`restoration` takes the steps, which share a `case`, and publishes the result as one manifest.
`survivors` reads the table files that are left, `tables` chooses among them, `assembly` takes one
copy of each row, and `losses` says what is lacking. `side_files` restores all other files.
"""

from turnscope_analysis.pipeline.repair.outcome import Repaired
from turnscope_analysis.pipeline.repair.restoration import repair

__all__ = ["Repaired", "repair"]
