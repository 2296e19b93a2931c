"""The headers of the next request: the fixed ones, and what the credential gives now."""

from collections.abc import Mapping

from turnscope_agent.export.config import Credential, GoogleCredentials
from turnscope_agent.export.destination import UnavailableError
from turnscope_agent.export.environment import Endpoint, checked_headers
from turnscope_core.errors import TurnscopeError

DENIED_HINT = "Check TURNSCOPE_TOKEN, `headers` or `credential`."


class Authorization:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._was_denied = False

    def headers(self) -> dict[str, str]:
        if self._endpoint.credential is None:
            return dict(self._endpoint.headers)
        try:
            given = self._ask(self._endpoint.credential)
        except Exception as error:
            # Only the class: the message of a failed token exchange may quote a secret.
            raise UnavailableError(f"The credential raised {type(error).__name__}.") from None
        if isinstance(given, str) and given.strip():
            given = {"authorization": f"Bearer {given.strip()}"}
        if not isinstance(given, Mapping):
            raise UnavailableError("The credential must return a token or a dict of headers.")
        try:
            return {**self._endpoint.headers, **checked_headers(given, "`credential`")}
        except TurnscopeError as error:
            raise UnavailableError(str(error)) from None

    def denied(self) -> None:
        """A token can be revoked before its expiry, so the next request gets a new one."""
        self._was_denied = True

    def _ask(self, credential: Credential) -> str | Mapping[str, str]:
        if not isinstance(credential, GoogleCredentials):
            return credential()
        from google.auth.transport.requests import Request

        request = Request()
        headers: dict[str, str] = {}
        if self._was_denied:
            self._was_denied = False
            credential.refresh(request)
        credential.before_request(request, "POST", self._endpoint.url.geturl(), headers)
        return headers
