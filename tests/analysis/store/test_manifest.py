import random
from datetime import date
from pathlib import Path

import msgspec
import pytest

from turnscope_analysis.store.cleanup import clean_up
from turnscope_analysis.store.manifest import Manifest, Segment, TableFile, latest_manifest, publish
from turnscope_core.errors import TurnscopeError
from turnscope_ingest.storage import open_files


def segments(manifest, count):
    tables = {"spans": TableFile(1, 1, "shape", None, None)}
    return [Segment(manifest.new_id(), "spans", date(2026, 3, 2), 0, tables) for _ in range(count)]


@pytest.fixture
def files():
    files = open_files("store")
    publish(files, Manifest().replacing([], segments(Manifest(), 700)))
    return files


def test_a_long_history_is_not_written_again_with_every_batch(files):
    chance, manifest, bases = random.Random(0), latest_manifest(files), set()
    for _ in range(30):
        merged, dropped_from = chance.sample(manifest.segments, 2)
        new = [msgspec.structs.replace(dropped_from, dropped_id="1"), *segments(manifest, 2)]
        manifest = publish(files, manifest.replacing([merged, dropped_from], new))
        assert latest_manifest(files) == manifest
        bases.add(manifest.base_file)
    assert len(manifest.segments) == 730 and 1 < len(bases) < 5
    assert max(file.stat().st_size for file in Path("store/manifests").iterdir()) < 12_000


def test_clean_up_keeps_only_the_base_in_use(files):
    manifest = latest_manifest(files)
    manifest = publish(files, manifest.replacing([], segments(manifest, 50)))
    clean_up(files, 0)
    assert [entry.name for entry in files.scan("tables/segments")] == [manifest.base_file]


def test_a_missing_base_is_named(files):
    files.delete([name := latest_manifest(files).base_file])
    with pytest.raises(TurnscopeError, match=f"{name} is missing"):
        latest_manifest(files)
