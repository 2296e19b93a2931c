"""A store in an S3 or Google Cloud Storage bucket."""

import errno
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from urllib.parse import unquote

import obstore
from obstore import exceptions
from obstore.store import GCSStore, S3Store

from turnscope_core.errors import TurnscopeError
from turnscope_ingest.storage.files import Entry

# The client's default is three minutes. Our callers retry or report by themselves.
_RETRY_TIMEOUT = timedelta(seconds=15)
_RETRIES = 4
# Cloud Storage refuses a second change to an object within a second. The retries outlast that.
_FIRST_BACKOFF = timedelta(milliseconds=300)
# A request has 30 s, its body included, so a large file goes in parts. A small one does not, since
# the parts of an interrupted upload stay in the bucket unseen.
_ONE_REQUEST_BYTES, _PART_BYTES = 32 << 20, 16 << 20
_ENDPOINT_VARIABLES = ("AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "GOOGLE_BASE_URL")
# The client has no class of error for this, so only the server's answer tells it.
_THROTTLED = re.compile(
    r"429 Too Many Requests|^(SlowDown|TooManyRequests|RateLimitExceeded)", re.I
)
_URL = re.compile(r"(s3|gs)://([\w.-]+)(?:/(.*))?", re.IGNORECASE)


class ObjectFiles:
    def __init__(self, url: str) -> None:
        self.location = url.rstrip("/")
        self.root: Path | None = None
        if not (parts := _URL.fullmatch(self.location)):
            raise TurnscopeError(
                f"{url} cannot be a store. Give a folder, s3://BUCKET/PREFIX or gs://BUCKET/PREFIX."
            )
        self._scheme, self._bucket, self._prefix = parts[1].lower(), parts[2], parts[3]
        self._clients: dict[int, S3Store | GCSStore] = {}

    def read(self, name: str, start: int = 0, end: int | None = None) -> bytes:
        with _as_os_errors():
            if end is None:
                return bytes(obstore.get(self._client, name).bytes())[start:]
            return bytes(obstore.get_range(self._client, name, start=start, end=end))

    def exists(self, name: str) -> bool:
        try:
            with _as_os_errors():
                obstore.head(self._client, name)
        except FileNotFoundError:
            return False
        return True

    def write(self, name: str, data: bytes) -> None:
        with _as_os_errors():
            obstore.put(self._client, name, data, use_multipart=False)

    def create(self, name: str, data: bytes) -> bool:
        with _as_os_errors():
            try:
                obstore.put(self._client, name, data, mode="create", use_multipart=False)
            except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
                return False
        return True

    def adopt(self, name: str, source: Path) -> None:
        with _as_os_errors(), source.open("rb") as file:
            obstore.put(
                self._client,
                name,
                file,
                use_multipart=source.stat().st_size > _ONE_REQUEST_BYTES,
                chunk_size=_PART_BYTES,
                max_concurrency=2,
            )
        source.unlink()

    def scan(self, folder: str) -> list[Entry]:
        with _as_os_errors():
            found = obstore.list_with_delimiter(self._client, folder)["objects"]
        return _entries(found)

    def walk(self) -> list[Entry]:
        with _as_os_errors():
            return _entries(obstore.list(self._client).collect())

    def delete(self, names: Sequence[str]) -> None:
        try:
            with _as_os_errors():
                obstore.delete(self._client, names)
        except FileNotFoundError:
            # GCS fails on an object that is gone, and leaves the rest of the list undone.
            for name in names:
                with suppress(FileNotFoundError), _as_os_errors():
                    obstore.delete(self._client, name)

    @property
    def _client(self) -> S3Store | GCSStore:
        """One for each process, because a forked child must not use its parent's connections."""
        if os.getpid() not in self._clients:
            # Whoever names a plain HTTP endpoint has chosen it.
            is_http = any(os.environ.get(v, "").startswith("http://") for v in _ENDPOINT_VARIABLES)
            self._clients[os.getpid()] = (S3Store if self._scheme == "s3" else GCSStore)(
                self._bucket,
                prefix=self._prefix,
                client_options={"allow_http": True} if is_http else None,
                retry_config={
                    "max_retries": _RETRIES,
                    "retry_timeout": _RETRY_TIMEOUT,
                    "backoff": {"init_backoff": _FIRST_BACKOFF},
                },
            )
        return self._clients[os.getpid()]


def _entries(found: Iterable["obstore.ObjectMeta"]) -> list[Entry]:
    return sorted(Entry(o["path"], o["size"], o["last_modified"].timestamp()) for o in found)


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise FileNotFoundError(errno.ENOENT, _summary(error)) from error
    except (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError) as error:
        raise PermissionError(errno.EACCES, _summary(error)) from error
    except (exceptions.BaseError, ValueError) as error:
        summary = _summary(error)
        raise OSError(errno.EAGAIN if _THROTTLED.search(summary) else errno.EIO, summary) from error


def _summary(error: Exception) -> str:
    """The server's own words if it sent any, without the client's debugging dump."""
    text = str(error).partition("\n\nDebug source")[0]
    if reply := re.search(r"<Code>(.*?)</Code>.*?<Message>(.*?)</Message>", text, re.DOTALL):
        text = f"{reply[1]}: {reply[2]}"
    return " ".join(unquote(text).split()).rstrip(".")
