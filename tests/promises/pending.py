"""Public names that no release has promised yet. `make pending` lists them again."""

import tempfile
from pathlib import Path

import turnscope
from tests.promises import surface as all_names
from tests.promises.pinned_store import STORES, unpack

PENDING = Path(__file__).parent / "pending.txt"


def surface(store):
    """Today's public names, without those that wait for the next release."""
    today, pending = all_names.surface(store), set(PENDING.read_text().splitlines())
    assert sorted(pending - today) == [], "these names no longer exist: run `make pending`"
    return today - pending


def todays_names():
    with tempfile.TemporaryDirectory() as folder:
        store, _ = unpack(STORES / f"{turnscope.__version__}.zip", Path(folder))
        return all_names.surface(store)


def write_names(file, names):
    file.write_text("".join(f"{name}\n" for name in sorted(names)))


if __name__ == "__main__":
    write_names(PENDING, todays_names() - set(all_names.PROMISED.read_text().splitlines()))
