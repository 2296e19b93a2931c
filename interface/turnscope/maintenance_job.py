"""Maintenance as `serve` runs it. Apart from the command, so that its process loads no server."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from turnscope_analysis import pipeline
from turnscope_analysis.store.lock import BusyError
from turnscope_core.settings import Settings
from turnscope_core.text import printable
from turnscope_ingest.receiver.logs import log

# Few enough to keep `serve` within 500 MB, and just enough that a full batch makes segments which
# need no merge while their day is written.
_BATCH_ROWS = 63_000


@dataclass
class Maintenance:
    """Goes to the child process, where one maintainer stays open from round to round."""

    store: str
    settings: Settings

    @cached_property
    def _maintainer(self) -> "pipeline.Maintainer":
        return pipeline.Maintainer(self.store, self.settings, batch_rows=_BATCH_ROWS)

    def __call__(self) -> None:
        with suppress(BusyError):  # another process is doing the same work
            for file in self._maintainer.run(timeout=2).damaged:
                log.warning(printable(f"Set aside {file.path}: {file.reason}."))
            self._maintainer.detect_when_due(timeout=2)
