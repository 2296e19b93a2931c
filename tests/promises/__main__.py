"""`make promise` adds today's public names to the promised ones, and pins this version's store."""

import turnscope
from tests.promises.pending import PENDING, todays_names, write_names
from tests.promises.pinned_store import STORES, pack
from tests.promises.surface import PROMISED

if not (STORES / f"{turnscope.__version__}.zip").exists():
    pack(turnscope.__version__)
write_names(PROMISED, todays_names() | set(PROMISED.read_text().splitlines()))
write_names(PENDING, ())
