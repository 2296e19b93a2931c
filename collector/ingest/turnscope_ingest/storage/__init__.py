"""Where a store's files live, and the inbox that writers drop spans into.

Importing this package loads no Arrow, so `Inbox` is imported from `storage.inbox`.
"""

import os

from turnscope_ingest.storage.files import Entry, Files, StorageError
from turnscope_ingest.storage.local import LocalFiles

__all__ = ["Entry", "Files", "Location", "StorageError", "open_files"]

Location = str | os.PathLike[str]


def open_files(location: Location) -> Files:
    """The files at a path or URL. Nothing is read or created yet."""
    name = os.fspath(location)
    if "://" not in name:
        return LocalFiles(name)

    from turnscope_ingest.storage.objects import ObjectFiles

    return ObjectFiles(name)
