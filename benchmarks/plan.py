"""How large a run is, and where it keeps its files."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "turnscope-bench"


@dataclass(frozen=True)
class Plan:
    cache: Path
    size: float = 1.0  # the share of each count that the targets name
    has_peers: bool = True

    def scaled(self, count: int, at_least: int = 1) -> int:
        return max(at_least, round(count * self.size))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """On the cache's disk, since /tmp may be in memory, where a sync costs nothing."""
        self.cache.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix="scratch-", dir=self.cache) as folder:
            yield Path(folder)


def progress(text: str) -> None:
    print(f"{datetime.now():%H:%M:%S} {text}", file=sys.stderr, flush=True)
