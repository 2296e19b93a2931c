"""The store's files: its manifest, its segments and fixed views of them.

docs/store-format.md explains it. The pipeline decides what goes in.
"""

from turnscope_analysis.store.damaged import DamagedFile, damaged_files
from turnscope_analysis.store.snapshot import ExpiredError, Snapshot

__all__ = ["DamagedFile", "ExpiredError", "Snapshot", "damaged_files"]
