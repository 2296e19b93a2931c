"""What it takes to make segments, on this machine or on a Spark executor."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import duckdb
import pyarrow as pa

from turnscope_analysis.derive import Models
from turnscope_analysis.store.directory import Directory
from turnscope_analysis.store.segments import Segments
from turnscope_core.settings import Settings
from turnscope_ingest.storage import Files, Location, layout, open_files
from turnscope_ingest.storage.local import DRAFTS


class SegmentWriter:
    def __init__(
        self, location: Location, settings: Settings, overlay: Files | None = None
    ) -> None:
        self.files, self.settings, self.overlay = open_files(location), settings, overlay
        self.resources = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.resources.close()

    @cached_property
    def segments(self) -> Segments:
        directory = Directory(self.files, self.overlay)
        if root := directory.writable.root:
            (root / DRAFTS).mkdir(exist_ok=True)
            return Segments(directory, root / DRAFTS)
        scratch = self.resources.enter_context(TemporaryDirectory(prefix="turnscope-"))
        return Segments(directory, Path(scratch))

    @cached_property
    def connection(self) -> duckdb.DuckDBPyConnection:
        spill = self.segments.scratch / f"spill-{layout.unique_name()}"
        # A batch is smaller than the unit that DuckDB shares out, so more threads only cost CPU.
        opened = duckdb.connect(config={"temp_directory": str(spill), "threads": 1})
        con = self.resources.enter_context(opened)
        con.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
        return con

    @cached_property
    def models(self) -> Models:
        return Models(self.connection)

    def release_memory(self) -> None:
        """Arrow and DuckDB each keep what they have freed, and neither can use the other's."""
        pa.default_memory_pool().release_unused()
        self.connection.execute("reset memory_limit")  # any change of it flushes the allocator
