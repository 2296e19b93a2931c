"""OTLP/HTTP with protobuf bodies."""

import gzip
import time
from collections.abc import Sequence
from email.utils import parsedate_to_datetime

from turnscope_agent.export import messages, rpc_status
from turnscope_agent.export.authorization import DENIED_HINT, Authorization
from turnscope_agent.export.destination import (
    Destination,
    FaultError,
    RefusedError,
    TooLargeError,
    UnavailableError,
)
from turnscope_agent.export.environment import Endpoint
from turnscope_agent.export.http_client import ADDRESS_HINT, HttpClient
from turnscope_agent.export.records import Record

_PROTOBUF = "application/x-protobuf"


class HttpDestination(Destination):
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._authorization = Authorization(endpoint)
        self._client = HttpClient(endpoint)

    def send(self, records: Sequence[Record]) -> tuple[int, str]:
        request = messages.encode_request(records)
        headers = {"user-agent": "turnscope", **self._authorization.headers()}
        headers["content-type"] = _PROTOBUF
        if self._endpoint.is_compressed:
            request, headers["content-encoding"] = gzip.compress(request, 1), "gzip"
        response, body = self._client.post(request, headers)
        content_type = response.headers.get("content-type", "")
        status = response.status
        if 200 <= status < 300:
            if "html" in content_type and body:  # a dashboard or a login page
                raise UnavailableError(f"It answered with a web page. {ADDRESS_HINT}")
            return messages.rejected_spans(body) if _PROTOBUF in content_type else (0, "")
        reason = f"It answered {status}{_explanation(body) if _PROTOBUF in content_type else ''}."
        if status == 413:
            raise TooLargeError(reason)
        if status in (401, 403, 407):
            self._authorization.denied()
            raise UnavailableError(f"{reason} {DENIED_HINT}")
        # OTLP would drop these, but they say nothing of the spans and they pass with a redeploy.
        if status in (404, 405) or status < 400:
            raise UnavailableError(f"{reason} {ADDRESS_HINT}")
        if status in (408, 429, 502, 503, 504):
            raise UnavailableError(reason, _seconds(response.headers.get("retry-after", "")))
        raise FaultError(reason) if status >= 500 else RefusedError(reason)

    def close(self) -> None:
        self._client.close()


def _explanation(body: bytes) -> str:
    message = rpc_status.message(body).rstrip(".")
    return f": {message}" if message else ""


def _seconds(retry_after: str) -> float | None:
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except ValueError:
        return None
