"""`make promise` adds today's public names to the promised ones, and pins this version's store."""

import tempfile
from pathlib import Path

import turnscope
from tests.promises.pinned_store import STORES, pack, unpack
from tests.promises.surface import PROMISED, surface

archive = STORES / f"{turnscope.__version__}.zip"
if not archive.exists():
    pack(turnscope.__version__)
with tempfile.TemporaryDirectory() as folder:
    lines = surface(unpack(archive, Path(folder))[0]) | set(PROMISED.read_text().splitlines())
PROMISED.write_text("".join(f"{line}\n" for line in sorted(lines)))
