"""Two weeks of OTLP traces, recorded from the example apps on a scripted model."""

from datetime import UTC, datetime
from pathlib import Path

FOLDER = Path(__file__).parent
SUFFIX = ".binpb.zst"
# The simulated clock's reading when the recording ends. No span ends later.
ENDED_AT = datetime(2026, 11, 19, 15, tzinfo=UTC)


def files() -> list[Path]:
    return sorted(FOLDER.glob(f"*{SUFFIX}"))
