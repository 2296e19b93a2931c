"""OTLP/HTTP with protobuf bodies."""

import gzip
import time
from collections.abc import Sequence
from email.utils import parsedate_to_datetime

import requests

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
from turnscope_agent.export.records import Record

_PROTOBUF = "application/x-protobuf"
_MAX_RESPONSE_BYTES = 64 << 10
_ADDRESS_HINT = "Check that the endpoint is an OTLP/HTTP receiver, usually on port 4318."


class HttpDestination(Destination):
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._authorization = Authorization(endpoint)
        self._session = requests.Session()

    def send(self, records: Sequence[Record]) -> tuple[int, str]:
        response, body = self._post(messages.encode_request(records))
        content_type = response.headers.get("content-type", "")
        status = response.status_code
        if 200 <= status < 300:
            if "html" in content_type and body:  # a dashboard or a login page
                raise UnavailableError(f"It answered with a web page. {_ADDRESS_HINT}")
            return messages.rejected_spans(body) if _PROTOBUF in content_type else (0, "")
        reason = f"It answered {status}{_explanation(body) if _PROTOBUF in content_type else ''}."
        if status == 413:
            raise TooLargeError(reason)
        if status in (401, 403, 407):
            self._authorization.denied()
            raise UnavailableError(f"{reason} {DENIED_HINT}")
        # OTLP would drop these, but they say nothing of the spans and they pass with a redeploy.
        if status in (404, 405) or status < 400:
            raise UnavailableError(f"{reason} {_ADDRESS_HINT}")
        if status in (408, 429, 502, 503, 504):
            raise UnavailableError(reason, _seconds(response.headers.get("retry-after", "")))
        raise FaultError(reason) if status >= 500 else RefusedError(reason)

    def close(self) -> None:
        self._session.close()

    def _post(self, body: bytes) -> tuple[requests.Response, bytes]:
        endpoint, identity = self._endpoint, self._endpoint.client_identity
        headers = {"user-agent": "turnscope", **self._authorization.headers()}
        headers["content-type"] = _PROTOBUF
        if endpoint.is_compressed:
            body, headers["content-encoding"] = gzip.compress(body, 1), "gzip"
        try:
            with self._session.post(
                endpoint.url.geturl(),
                body,
                headers=headers,
                # With no `auth`, requests lets a .netrc file overwrite the header.
                auth=(lambda request: request) if "authorization" in headers else None,
                verify=str(endpoint.certificate) if endpoint.certificate else True,
                cert=(str(identity[0]), str(identity[1])) if identity else None,
                timeout=endpoint.timeout,
                allow_redirects=False,  # a redirect turns the POST into a GET that succeeds
                stream=True,
            ) as response:
                return response, _read(response)
        # The messages of these errors quote the whole URL, with any secret in it.
        except requests.exceptions.SSLError:
            raise UnavailableError("TLS failed. Check the scheme and `certificate`.") from None
        except requests.Timeout:
            raise UnavailableError(f"It did not answer in {endpoint.timeout:g} s.") from None
        except OSError:
            raise UnavailableError(f"The connection failed. {_ADDRESS_HINT}") from None


def _read(response: requests.Response) -> bytes:
    body = b""
    for chunk in response.iter_content(_MAX_RESPONSE_BYTES):
        body += chunk
        if len(body) >= _MAX_RESPONSE_BYTES:
            break
    return body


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
