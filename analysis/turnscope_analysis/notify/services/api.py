"""Requests to a pager's API, with the options of its Apprise URL."""

import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from turnscope_analysis.notify.message import DeliveryError


class RefusedError(DeliveryError):
    def __init__(self, status: int, answer: str) -> None:
        super().__init__(f"It answered {status}: {answer or 'no reason'}.")
        self.status = status


class Api:
    def __init__(self, plugin: Any, endpoint: str, api_url: str | None, authorization: str) -> None:
        """`api_url` takes the place of the scheme and the host in `endpoint`."""
        self._plugin = plugin
        self._endpoint = api_url.rstrip("/") + urlsplit(endpoint).path if api_url else endpoint
        self._headers = {"Authorization": authorization, "User-Agent": "turnscope"}

    def call(self, body: Mapping[str, Any], path: str = "", method: str = "POST") -> None:
        """Empty values are left out of `body`."""
        body = {name: value for name, value in body.items() if value}
        for _ in range(self._plugin.retry):
            try:
                return self._request(method, path, body)
            except DeliveryError:
                time.sleep(self._plugin.wait)
        return self._request(method, path, body)

    def _request(self, method: str, path: str, body: Mapping[str, Any]) -> None:
        import requests

        try:
            response = requests.request(
                method,
                self._endpoint + path,
                json=body or None,
                headers=self._headers,
                verify=self._plugin.verify_certificate,
                timeout=self._plugin.request_timeout,
                allow_redirects=False,  # a proxy's login page would then answer with 200
            )
        except (requests.RequestException, UnicodeError) as error:
            # Its own words may quote a header, which holds the key.
            raise DeliveryError(f"The request failed with {type(error).__name__}.") from None
        if response.status_code not in (200, 201, 202):
            answer = response.text
            for name in ("apikey", "integration_key"):
                if len(secret := getattr(self._plugin, name, "")) > 8:  # else it is a placeholder
                    answer = answer.replace(secret, "[key]")
            raise RefusedError(response.status_code, answer.strip())
