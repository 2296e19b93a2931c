"""A store in a folder."""

import errno
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from turnscope_core.errors import TurnscopeError
from turnscope_ingest.storage.files import Entry

# Files are written here and then renamed, so that no one ever sees half of one.
DRAFTS = ".drafts"
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)


class LocalFiles:
    def __init__(self, path: str) -> None:
        # Absolute, because an agent may change its working directory while it runs.
        self._root = Path(path).expanduser().absolute()
        self.root: Path | None = self._root
        self.location = str(self._root)

    def read(self, name: str, start: int = 0, end: int | None = None) -> bytes:
        with (self._root / name).open("rb") as file:
            file.seek(start)
            return file.read(-1 if end is None else end - start)

    def exists(self, name: str) -> bool:
        return (self._root / name).exists()

    def write(self, name: str, data: bytes) -> None:
        with self._draft(name) as draft:
            draft.write_bytes(data)
            _sync(draft)
            draft.replace(self._root / name)

    def create(self, name: str, data: bytes) -> bool:
        with self._draft(name) as draft:
            draft.write_bytes(data)
            _sync(draft)
            try:
                os.link(draft, self._root / name)  # unlike a rename, a link never replaces
            except FileExistsError:
                return False
            except OSError as error:
                if error.errno not in _NO_HARD_LINKS:
                    raise
                raise TurnscopeError(
                    f"{self.location} is on a file system without hard links, so two writers "
                    "could overwrite each other. Use a local disk, or an s3:// or gs:// store."
                ) from None
        return True

    def adopt(self, name: str, source: Path) -> None:
        with self._draft(name) as draft:
            shutil.move(source, draft)
            _sync(draft)
            draft.replace(self._root / name)

    def scan(self, folder: str) -> list[Entry]:
        entries = []
        with suppress(FileNotFoundError), os.scandir(self._root / folder) as found:
            for entry in found:
                with suppress(FileNotFoundError):
                    if entry.is_file():
                        status = entry.stat()
                        name = f"{folder}/{entry.name}"
                        entries.append(Entry(name, status.st_size, status.st_mtime))
        return sorted(entries)

    def walk(self) -> list[Entry]:
        folders = (Path(path).relative_to(self._root) for path, _, _ in os.walk(self._root))
        found = (entry for folder in folders for entry in self.scan(folder.as_posix()))
        return sorted(entry._replace(name=entry.name.removeprefix("./")) for entry in found)

    def delete(self, names: Sequence[str]) -> None:
        for name in names:
            (self._root / name).unlink(missing_ok=True)

    @contextmanager
    def _draft(self, name: str) -> Iterator[Path]:
        folder = (self._root / name).parent
        _make_folder(self._root / DRAFTS)
        _make_folder(folder)
        draft = self._root / DRAFTS / os.urandom(16).hex()
        try:
            yield draft
            _sync(folder)
        finally:
            draft.unlink(missing_ok=True)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(path: Path) -> None:
    is_windows = os.name == "nt"
    if is_windows and path.is_dir():
        return  # Windows cannot open a folder, and journals its entries anyway
    descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
