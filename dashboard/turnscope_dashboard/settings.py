"""The `[dashboard]` settings."""

import re
from datetime import UTC
from typing import Annotated, Any
from urllib.parse import quote

import msgspec

from turnscope_analysis.periods import time_zone
from turnscope_core.errors import TurnscopeError
from turnscope_core.settings import Section
from turnscope_dashboard.access.people import check_entries
from turnscope_dashboard.access.settings import OpenIdSettings, ProxySettings

_FIELD = re.compile(r"\{(\w+)\}")
_FIELDS = ("trace_id", "turn_id", "session_id", "service", "environment", "from_ms", "to_ms")


class DashboardSettings(Section, frozen=True):
    trace_url: str | None = None  # the same trace in another tool
    refresh_seconds: Annotated[float, msgspec.Meta(ge=1, le=86_400)] = 10
    allowed_hosts: tuple[str, ...] = ()  # the names that a proxy serves the dashboard under
    timezone: str | None = None  # of the pages. None is each browser's own.
    viewers: tuple[str, ...] = ()  # addresses and domains
    operators: tuple[str, ...] = ()  # who may also act
    oidc: OpenIdSettings | None = None
    proxy: ProxySettings | None = None

    def __post_init__(self) -> None:
        if self.trace_url is not None:
            if not self.trace_url.startswith(("http://", "https://")):
                raise ValueError("`trace_url` must start with http:// or https://")
            for name in set(_FIELD.findall(self.trace_url)) - set(_FIELDS):
                known = ", ".join(f"{{{field}}}" for field in _FIELDS)
                raise ValueError(f"`trace_url` has {{{name}}}, which is not one of {known}")
        for host in self.allowed_hosts:
            if not re.fullmatch(r"[\w.-]+", host):
                raise ValueError(f"`allowed_hosts` takes names such as ops.example.com, not {host}")
        if self.timezone is not None:
            try:
                time_zone(self.timezone)
            except TurnscopeError as error:
                raise ValueError(f"`timezone`: {error}") from None
        self._check_access()

    @property
    def has_login(self) -> bool:
        return bool(self.oidc or self.proxy)

    def _check_access(self) -> None:
        check_entries("viewers", self.viewers)
        check_entries("operators", self.operators)
        if self.oidc and self.proxy:
            raise ValueError("there are two logins. Keep [dashboard.oidc] or [dashboard.proxy]")
        if self.has_login and not (self.viewers or self.operators):
            raise ValueError(
                "the login would let nobody in. Name addresses or domains in `viewers` or "
                "`operators`, directly under [dashboard]"
            )
        if not self.has_login and (self.viewers or self.operators):
            raise ValueError(
                "`viewers` and `operators` need a login that tells who is there. Add "
                "[dashboard.oidc] or [dashboard.proxy]"
            )

    def trace_link(self, turn: dict[str, Any]) -> str | None:
        """Fill in the trace viewer's URL. Other braces stay, since Grafana's URLs hold JSON."""
        if self.trace_url is None:
            return None
        start, end = (
            turn[at].replace(tzinfo=UTC).timestamp() for at in ("started_at", "last_seen_at")
        )
        values = turn | {"from_ms": int(start * 1000), "to_ms": int(end * 1000) + 1}
        return _FIELD.sub(lambda field: quote(str(values[field[1]] or ""), safe=""), self.trace_url)
