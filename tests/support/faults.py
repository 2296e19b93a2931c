"""A small store with every kind of file, and the accidents that can happen to one."""

import errno
import os
import random
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow.parquet as pq

from tests.support.stores import LOOKUP
from tests.support.traces import Trace
from turnscope_ingest.storage.local import LocalFiles


def turn(days_ago=1, user="bob", passes=(LOOKUP, [])):
    start = datetime.now(UTC).replace(tzinfo=None, hour=0) - timedelta(days=days_ago)
    trace = Trace(start)
    trace.adk_turn(list(passes), session=f"{user}-chat")
    return trace


def delete(file, chance=None):
    file.unlink()


def cut(file, chance=None):
    data = file.read_bytes()
    file.write_bytes(data[: (chance or random.Random(0)).randrange(len(data) - 1)])


def corrupt(file, chance=None):
    data = bytearray(file.read_bytes())
    chance = chance or random.Random(0)
    data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
    file.write_bytes(data)


def corrupt_attributes(file):
    """A Parquet file of spans, so that its keys can still be read."""
    group = pq.read_metadata(file).row_group(0)
    columns = map(group.column, range(group.num_columns))
    column = next(each for each in columns if each.path_in_schema.startswith("attributes."))
    start = column.dictionary_page_offset or column.data_page_offset
    data = bytearray(file.read_bytes())
    data[start + column.total_compressed_size - 1] ^= 1
    file.write_bytes(data)


def newest(store, folder, pattern="*"):
    return max(file for file in Path(store, folder).glob(pattern) if file.name != "pruned")


def file_bytes(store):
    """Every file that holds data, by its name in the store."""
    files = (file for file in Path(store).rglob("*") if file.is_file())
    return {
        file.relative_to(store).as_posix(): file.read_bytes()
        for file in files
        if file.parent.name != "locks"
    }


def used_bytes(store):
    return sum(map(len, file_bytes(store).values()))


class Quota:
    """A small disk that holds one store. Writes through the file interface fail once it is full."""

    def __init__(self, monkeypatch, store, most_bytes):
        self.store, self.most_bytes = store, most_bytes
        usage = shutil.disk_usage(".")._replace(total=most_bytes)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=self.free()))
        for name in ("write", "create", "adopt"):
            monkeypatch.setattr(LocalFiles, name, self._limited(getattr(LocalFiles, name)))

    def free(self):
        files = (f for f in self.store.rglob("*") if f.is_file() and f.parent.name != ".drafts")
        return self.most_bytes - sum(file.stat().st_size for file in files)

    def fill_up(self):
        self.most_bytes -= self.free()

    def _limited(self, method):
        def write(files, name, source):
            size = source.stat().st_size if isinstance(source, Path) else len(source)
            if files.root == self.store and size > self.free():
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return method(files, name, source)

        return write
