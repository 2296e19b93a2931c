"""OpenID Connect. Streamlit's login runs the exchange and signs a cookie, which is read here.

`st.user` would give the same claims, but only to a page, and downloads must be guarded too.
"""

import json
import re
import secrets
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit

import requests
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit.auth_util import get_cookie_with_chunks
from streamlit.user_info import generate_login_redirect_url
from streamlit.web.server.starlette.starlette_app_utils import decode_signed_value
from streamlit.web.server.starlette.starlette_server_config import USER_COOKIE_NAME

from turnscope_core.errors import TurnscopeError
from turnscope_dashboard.access.people import Person, RefusedError
from turnscope_dashboard.access.refusal import refusal
from turnscope_dashboard.access.settings import OpenIdSettings, read_secret

_START, _CALLBACK = "/auth/start", "/oauth2callback"
_DISCOVERY = "/.well-known/openid-configuration"
_RETURN_COOKIE = "turnscope_return"
_SHORTEST_COOKIE_SECRET = 32


class OpenIdLogin:
    PATHS = (_START, "/auth/login", _CALLBACK, "/auth/logout")  # which anyone may ask for

    def __init__(self, settings: OpenIdSettings, folder: Path, url: str) -> None:
        self._settings, self.url = settings, _origin(url)
        client_secret = read_secret(
            "TURNSCOPE_OIDC_CLIENT_SECRET",
            folder,
            "client_secret_file",
            settings.client_secret_file,
        )
        if not client_secret:
            raise TurnscopeError(
                "The login has no client secret. Set TURNSCOPE_OIDC_CLIENT_SECRET to the one from "
                "your provider, or name its file as `client_secret_file` under [dashboard.oidc]."
            )
        self.cookie_secret = read_secret(
            "TURNSCOPE_COOKIE_SECRET", folder, "cookie_secret_file", settings.cookie_secret_file
        ) or secrets.token_urlsafe(32)
        if len(self.cookie_secret) < _SHORTEST_COOKIE_SECRET:
            raise TurnscopeError(
                f"The cookie secret has under {_SHORTEST_COOKIE_SECRET} characters, and whoever "
                "guesses it can sign in as anyone. Make one with `openssl rand -hex 32`."
            )
        self.streamlit_auth = {
            "redirect_uri": self.url + _CALLBACK,
            "cookie_secret": self.cookie_secret,
            "client_id": settings.client_id,
            "client_secret": client_secret,
            "server_metadata_url": _discovery_url(settings.issuer),
        }

    def identify(self, request: HTTPConnection) -> Person:
        def signed(name: str) -> bytes | None:
            return decode_signed_value(self.cookie_secret, name, request.cookies.get(name, ""))

        claims = json.loads(get_cookie_with_chunks(signed, USER_COOKIE_NAME) or "{}")
        if not claims.get("is_logged_in") or claims.get("origin") != self.url:
            raise RefusedError("Sign in to see this dashboard.", 401)
        valid_until = claims["iat"] + 3600 * self._settings.session_hours
        if valid_until <= time.time():
            raise RefusedError("Your sign-in has ended. Sign in again.", 401)
        return Person.claimed(claims, valid_until, self._settings.assume_verified)

    def sign_in_link(self, target: str) -> str:
        """Under the dashboard's own name, since the provider sends the visitor back to that."""
        return f"{self.url}{_START}?{urlencode({'to': target})}"

    async def serve(self, streamlit: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer one of `PATHS`, and lead back to the page that was asked for."""
        request = HTTPConnection(scope)
        target = _own_page(unquote(request.cookies.get(_RETURN_COOKIE, "")))
        is_answer = scope["path"] == _CALLBACK and "state" in request.query_params
        has_failed = False

        async def send_on(message: Message) -> None:
            nonlocal has_failed
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if is_answer and not any(map(_signs_in, headers.getlist("set-cookie"))):
                    has_failed = True
                elif is_answer:
                    headers["location"] = target
                # Streamlit marks no cookie so, since it does not know of a proxy's TLS.
                flag = b"; Secure" if self.url.startswith("https:") else b""
                message["headers"] = [
                    (name, value + flag if name == b"set-cookie" else value)
                    for name, value in headers.raw
                ]
                has_failed |= message["status"] >= 400
            if not has_failed:
                await send(message)

        if scope["path"] == _START:
            response = RedirectResponse(generate_login_redirect_url("default"), 302)
            asked = quote(_own_page(request.query_params.get("to", "")), safe="")
            response.set_cookie(_RETURN_COOKIE, asked, 900, path=_CALLBACK, httponly=True)
            await response(scope, receive, send_on)
        else:
            await streamlit(scope, receive, send_on)
        if has_failed:
            reason = (
                "The sign-in did not go through. If it fails again, the dashboard's log has the "
                "provider's reason: check the client's id, secret and redirect URI."
            )
            link = ("Try again", self.sign_in_link(target))
            await refusal(request, RefusedError(reason, 401), link)(scope, receive, send)


def _signs_in(cookie: str) -> bool:
    return cookie.startswith(f"{USER_COOKIE_NAME}=") and "Max-Age=0" not in cookie


def _own_page(target: str) -> str:
    """`target` if it is one of our pages, and short enough for a cookie. Never another site."""
    is_ours = re.fullmatch(r"/[a-z]*(\?[!-~]*)?", target)
    return target if is_ours and len(quote(target, safe="")) < 3000 else "/"


def _origin(url: str) -> str:
    """As a browser writes it."""
    parts = urlsplit(url.lower())
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.removesuffix(usual_port)}"


def _discovery_url(issuer: str) -> str:
    """Ask the provider now, so that a wrong `issuer` does not wait for the first visitor."""
    url = issuer if _DISCOVERY in issuer else issuer.rstrip("/") + _DISCOVERY
    try:
        response = requests.get(url, timeout=10, allow_redirects=False)
        document: Any = response.json() if response.status_code == 200 else None
        if isinstance(document, dict) and "authorization_endpoint" in document:
            return url
        cause = f"it answered {response.status_code}, with no provider's description"
    except requests.JSONDecodeError:
        cause = "its answer is not JSON"
    except requests.exceptions.SSLError:
        cause = "its certificate is not trusted"
    except requests.RequestException:
        cause = "it cannot be reached"
    raise TurnscopeError(
        f"There is no OpenID provider at {url}: {cause}. Check `issuer` under [dashboard.oidc]."
    )
